name: orthorf
scaled_with_steps: [competition_warmup, gram_warmup]
recipes:
  # Each entry applies to the datasets that it names, or to all. Later entries win.
  fast:
    - model: {positive_output: true, competition_warmup: [600, 1800]}
      train: {steps: 15000, learning_rate: 4e-3, weight_decay: 0.03, clip_norm: 0.1}
    - datasets: [mnist_shape, mnist_shape_full]
      model:
        width: 32
        components: 2
        output_scale: 2.0
        output_shift: -3.0
        gram_warmup: [1800, 3000]
        balance_weight: 0.02
        readout: layers
      train: {steps: 8000, learning_rate: 8e-3}
    - datasets: [mnist_shape_full]
      train: {steps: 10000}
    - datasets: [four_shapes]
      model: {positive_output: false, competition_warmup: null}
    - datasets: [shapes]
      model: {positive_output: false, gram_warmup: [1800, 3000], split_pieces: true, views: 8}
      train: {steps: 7000}
    - datasets: [sem, sem_noisy]
      model:
        width: 32
        output_shift: -1.0
        gram_weight: 1e-4
        competition_warmup: [400, 1000]
        gram_warmup: [1000, 1600]
        purity_weight: 0.05
        readout: layers
        layer_threshold: 0.35
        foreground_margin: null
      train:
        steps: 1600
        batch_size: 8
        optimiser: muon
        learning_rate: 1e-2
        warmup_steps: 50
        weight_decay: 0.15

  # The settings for 4Shapes, which datasets without published ones borrow.
  paper:
    - model: {components: 5, gram_weight: 0.8, readout: paper_threshold, foreground_margin: null}
      train: {steps: 200000, warmup_steps: 1000, clip_norm: 0.1}
    # λ is not published for MNIST&Shape and Shapes.
    - datasets: [mnist_shape, mnist_shape_full]
      model:
        width: 128
        components: 2
        architecture: large_kernels
        negative_slope: 0.01
        gram_weight: 0.1
      train: {steps: 100000}
    - datasets: [shapes]
      model: {width: 128, components: 8, gram_weight: 0.1}
      train: {steps: 100000}
    - datasets: [sem, sem_noisy]
      model: {gram_weight: 0.1}
      train: {warmup_steps: 0}
