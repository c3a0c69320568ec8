name: slot_attention
recipes:
  fast:
    - train: {steps: 10000, batch_size: 64, warmup_steps: 1000, clip_norm: 1.0}

  paper:  # Locatello et al. (2020)
    - train:
        steps: 500000
        batch_size: 64
        learning_rate: 4e-4
        warmup_steps: 10000
        schedule: exponential
