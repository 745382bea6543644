# @package _global_
# The default for tables: unlike networks, cross-fitted and blended. See docs/tabular.md.
model:
  folds: auto
  hidden: [128, 128]
  weight_init: lecun_uniform
  bias_init: prior
  smooth_clip: 3
  bins: 16
  one_hot_limit: 0
  category_embedding: 4
  input_scale: column
  scale_rate: 10
  embedding_rate: 3
  category_rate: 1
  kinds:
    fine:
      optimizer: {learning_rate: 0.01}
    sharp:
      model: {embedding_rate: 8, category_rate: 8, bins_l1: 0.013, category_l2: 15}
      optimizer: {learning_rate: 0.003}
    sparse:
      model: {scale_rate: 30, scale_l1: 0.22, bins_l1: 0.013}
      optimizer: {learning_rate: 0.002}
    masked:
      model: {column_dropout: 0.3, bins_l1: 0.009}
      optimizer: {learning_rate: 0.01}
    plain:
      model: {bins: 0, standardise: true, smooth_clip: 30, scale_rate: 20, scale_l1: 0.022}
      optimizer: {learning_rate: 0.004}
task:
  label_smoothing: 0.02
  smooth_towards: common
  calibrate: true
optimizer:
  warmup: 0.03
  beta2: 0.95
  weight_decay: 0.1
  averaging: 0.15
trainer:
  batches: 8
  smallest_batch: 64
  largest_batch: 256
  steps: 800
  patience: auto
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.3,3))
    - model.dropout=choice(0,0.1,0.3)
    - optimizer.weight_decay=tag(log,interval(1e-3,0.5))
