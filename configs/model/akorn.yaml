name: akorn
recipes:
  fast:
    - model: {width: 64, heads: 4, iterations: 4, average_decay: 0.98}
      train: {steps: 2000, batch_size: 32, optimiser: muon, learning_rate: 1e-2, warmup_steps: 30}
    - datasets: [shapes]  # no short run is known to separate these outlines
      like: akorn/paper

  paper:  # Miyato et al. (2025), for Tetrominoes; as many steps as 50 epochs of Shapes have
    - train: {steps: 7813, batch_size: 256, warmup_steps: 0, schedule: constant}
