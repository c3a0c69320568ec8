format_version: 1
seed: 0
protocol: fair
split: test
device: auto
results_dir: results
train:
  steps: 200
  batch_size: 2
  optimiser: adamw
  learning_rate: 0.03
  warmup_steps: 5
  schedule: cosine
  halving_steps: 100000
  weight_decay: 0.03
  clip_norm: 0.1
  precision: float32
  compile: auto
  cuda_graph: true
log:
  every: 100
  validate_every: auto
  validation_images: 256
  checkpoint_seconds: 60
sweep:
  at_once: auto
wandb:
  mode: disabled
  project: ocl-orthorf
  entity: null
model:
  name: ae
  width: 2
dataset:
  name: folder
  path: /tmp/scans/images
  masks: null
  size: 12
  fit: resize
  channels: null
  ignore_label: null
  num_objects: null
  limit: null
backbone: null
recipe: fast
