name: ae
recipes:
  fast:
    - train: {steps: 6000, learning_rate: 8e-3, weight_decay: 0.03, clip_norm: 0.1}
  paper:
    - like: cae/paper
