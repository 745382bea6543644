dataset:
  name: file
  path: penguins.csv
  loader: null
  target: sex
  validation_path: null
  test_path: null
  validation_fraction: null
  test_fraction: null
  split: auto
  split_seed: 0
  order_by: null
  group: null
  folds: null
  fold: null
  train_rows: null
  label_noise: 0.0
  weight: null
  scaling: auto
  missing: []
  find_markers: null
  find_slips: null
  totals: anywhere
  notes: skip
  units_rows: null
  merge_case: null
  extrapolate: true
  ignore: []
  numeric: []
  categorical: []
  date: []
  duration: []
  text: []
  separator: null
  decimal: null
  date_order: null
  encoding: utf-8
  header: null
  skip_rows: null
  sheet: null
  memory_gb: null
  augment: null
  transform: null
  rows: 1000
  test_rows: 200
  features: 20
  classes: 2
  labels: learnable
task:
  name: auto
  output: null
  loss: null
  objective: null
  metrics: []
  outputs: null
  scale_targets: true
  huber_delta: 1.0
  quantiles:
  - 0.1
  - 0.5
  - 0.9
  non_negative: null
  positive: null
  threshold: null
  costs: null
  class_weights: null
  label_smoothing: 0.02
  smooth_towards: common
  calibrate: true
model:
  hidden:
  - 4
  network: null
  block: dense
  activation: relu
  dropout: 0.0
  input_dropout: 0.0
  norm: none
  bias: true
  weight_init: lecun_uniform
  weight_stddev: 0.05
  bias_init: prior
  bias_stddev: 0.05
  mup_width: null
  weight_l1: 0.0
  weight_l2: 0.0
  bias_l1: 0.0
  bias_l2: 0.0
  activation_l1: 0.0
  activation_l2: 0.0
  max_norm: null
  non_negative: false
  keep_zeros: false
  init_from: null
  freeze: []
  members: 1
  kinds:
    sharp:
      model:
        embedding_rate: 8
        category_rate: 8
        bins_l1: 0.013
        category_l2: 15
      optimizer:
        learning_rate: 0.003
    sparse:
      model:
        scale_rate: 30
        scale_l1: 0.22
        bins_l1: 0.013
      optimizer:
        learning_rate: 0.002
    fine:
      optimizer:
        learning_rate: 0.01
    masked:
      model:
        column_dropout: 0.3
        bins_l1: 0.009
      optimizer:
        learning_rate: 0.01
    soft:
      model:
        activation: silu
        column_dropout: 0.1
        bins_l1: 0.007
      optimizer:
        learning_rate: 0.01
    plain:
      model:
        standardise: true
        smooth_clip: null
        scale_rate: 20
        scale_l1: 0.022
      optimizer:
        learning_rate: 0.004
  width_growth: 0.0
  folds: 2
  held_rows: null
  tested_folds: all
  rate_multiplier: 1.0
  standardise: false
  smooth_clip: 3.0
  input_scale: column
  column_dropout: 0.0
  scale_l1: 0.0
  bins_l1: 0.0
  category_l2: 0.0
  bins: 2
  number_embedding: 1
  embedding_rate: 3.0
  category_rate: 1.0
  scale_rate: 10.0
  one_hot_limit: 0
  category_embedding: 2
optimizer:
  name: adam
  options: null
  learning_rate: 0.001
  weight_decay: 0.1
  schedule: constant
  decay: 0.001
  milestones:
  - 0.5
  - 0.75
  gamma: 0.1
  warmup: 0.03
  averaging: 0.15
  clip_norm: null
  momentum: 0.0
  nesterov: false
  beta1: 0.9
  beta2: 0.95
  epsilon: 1.0e-08
trainer:
  epochs: 5
  max_steps: null
  steps: 800
  steps_growth: 0.0
  batch_size: null
  batches: 8
  smallest_batch: 64
  largest_batch: 256
  patience: auto
  monitor: loss
  keep: best
  require: []
  baseline: null
  device: auto
  devices: 1
  hosts: 1
  host: null
  coordinator: null
  precision: float32
  eval_every: null
  snapshot_every: null
  log_every: null
  diagnostics: false
  tensorboard: false
  mlflow: false
sweep:
  fail_fast: false
  placement: auto
  workers: null
  search:
  - model.rate_multiplier=tag(log,interval(0.3,3))
  - model.bins=choice(0,16,64)
  - optimizer.weight_decay=tag(log,interval(1e-3,0.5))
options: null
seed: 0
tags: []
choices:
  dataset: file
  task: auto
  model: tabular
  optimizer: auto
  trainer: default
typed:
- dataset.path
- dataset.target
- model.bins
- model.category_embedding
- model.folds
- model.hidden
- model.members
- model.number_embedding
- trainer.epochs
