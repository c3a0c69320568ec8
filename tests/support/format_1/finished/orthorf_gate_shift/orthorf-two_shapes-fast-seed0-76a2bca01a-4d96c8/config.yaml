format_version: 1
seed: 0
protocol: fair
split: test
device: cpu
results_dir: done/orthorf_gate_shift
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
  name: orthorf
  width: 2
  components: null
  architecture: standard
  negative_slope: 0.0
  output_scale: 1.0
  output_shift: 0.0
  competition: true
  gram_weight: 0.1
  positive_output: true
  gate_shift: 2
  competition_warmup:
  - 5
  - 20
  gram_warmup:
  - 20
  - 38
  balance_weight: 0.0
  balance_slack: 0.15
  purity_weight: 0.0
  readout: threshold
  foreground_margin: 0.1
  layer_threshold: 0.175
  amodal_threshold: 0.2
  split_pieces: false
  views: 4
  view_agreement: 0.7
dataset:
  name: two_shapes
  limit: 12
backbone: null
recipe: fast
