name: dbm
scaled_with_steps: [steps_per_layer]
recipes:
  fast:
    - model: {iterations: 50, steps_per_layer: 0, foreground_margin: 0.1}
      train: {steps: 2000, batch_size: 64, learning_rate: 1e-2, warmup_steps: 50, weight_decay: 0.01}
    - scenes: [kinds, ground]
      train: {levelling: ground}
    - datasets: [sem, sem_noisy]  # no plain ground
      model: {foreground_margin: null}

  paper:  # Our settings for Reichert and Serre's method, not theirs: see docs/models.md
    - model: {steps_per_layer: 30000}
      train: {steps: 90000, batch_size: 100, warmup_steps: 0, schedule: constant, weight_decay: 0.01}
