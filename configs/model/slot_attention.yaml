name: slot_attention
recipes:
  fast:
    - model: {foreground_margin: 0.1}
      train: {steps: 10000, batch_size: 64, warmup_steps: 1000, clip_norm: 1.0}
    - datasets: [generated_tetrominoes, tetrominoes]
      model: {patch: 2, kernel: 3, decoder_width: 48}
      train:
        steps: 24000
        batch_size: 16
        optimiser: muon
        learning_rate: 2.5e-3
        warmup_steps: 100
        restarts: 7  # slots often keep to regions, and never find the pieces
        judged_at: [1000]
        leniency: 2.5
    - datasets: [sem, sem_noisy]  # no plain ground
      model: {foreground_margin: null}
    - backbone: true
      model: {soft_masks: true, foreground_margin: null}

  paper:  # Locatello et al. (2020)
    - train:
        steps: 500000
        batch_size: 64
        learning_rate: 4e-4
        warmup_steps: 10000
        schedule: exponential
    - datasets: [clevr]
      model: {width: 64, decoder: upsampling, decoder_width: 64}
    - backbone: true  # DINOSAUR (Seitzer et al. 2023)
      model: {width: 32, decoder: null, decoder_width: null, mlp_factor: 4, soft_masks: true}
      train: {clip_norm: 1.0}
    - backbone: true
      datasets: [coco]
      model: {decoder_width: 2048}
      dataset: {crowds: keep}
