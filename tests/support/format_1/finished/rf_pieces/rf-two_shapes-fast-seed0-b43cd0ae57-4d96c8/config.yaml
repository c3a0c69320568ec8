format_version: 1
seed: 0
protocol: paper
split: test
device: cpu
results_dir: done/rf_pieces
train:
  steps: 40
  batch_size: 4
  optimiser: adamw
  learning_rate: 0.004
  warmup_steps: 5
  schedule: cosine
  halving_steps: 100000
  weight_decay: 0.03
  clip_norm: 0.1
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
  name: rf
  width: 2
  components: 3
  architecture: standard
  negative_slope: 0.0
  output_scale: 1.0
  output_shift: 0.0
  positive_output: false
  gate_shift: 0.0
  foreground_margin: 0.1
  split_pieces: true
  views: 3
  view_agreement: 0.4
  purity_weight: 0.0
dataset:
  name: two_shapes
  limit: 12
backbone: null
recipe: fast
