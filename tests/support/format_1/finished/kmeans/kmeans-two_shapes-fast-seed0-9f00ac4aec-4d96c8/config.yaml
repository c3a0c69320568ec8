format_version: 1
seed: 0
protocol: fair
split: test
device: cpu
results_dir: done/kmeans
train:
  steps: 40
  batch_size: 4
  optimiser: adamw
  learning_rate: 0.001
  warmup_steps: 5
  schedule: cosine
  halving_steps: 100000
  weight_decay: 0.0
  clip_norm: null
  precision: float32
  compile: auto
  cuda_graph: true
log:
  every: 20
  validate_every: 0
  validation_images: 256
  checkpoint_seconds: 60
sweep:
  at_once: auto
wandb:
  mode: disabled
  project: ocl-orthorf
  entity: null
model:
  name: kmeans
dataset:
  name: two_shapes
  limit: 12
backbone: null
recipe: fast
