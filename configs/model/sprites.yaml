name: sprites
recipes:
  fast:
    - train:
        steps: 300
        batch_size: 8
        learning_rate: 0.2
        warmup_steps: 10
        levelling: range
        precision: float32
        compile: false  # the compiler has no code for complex numbers
    - scenes: [kinds, ground]
      train: {levelling: ground}
