name: itrsa
recipes:
  fast:
    - train: {steps: 3000, batch_size: 128, learning_rate: 2e-3, warmup_steps: 100}
  paper:
    - like: akorn/paper
