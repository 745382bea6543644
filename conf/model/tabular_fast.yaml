# @package _global_
# The quickest of three budgets for one method: several variants, cross-validated and blended.
# Sizes are for 5,000 rows. docs/tabular.md says how they follow the table, and how they were chosen.
model:
  folds: 3
  folds_decay: 0.2
  held_rows: 10000
  hidden: [128, 128]
  width_growth: 0.25
  activation: silu
  weight_init: lecun_uniform
  bias_init: prior
  smooth_clip: 3
  bins: 32
  cross: true
  one_hot_limit: 0
  category_embedding: 4
  input_scale: column
  scale_rate: 10
  embedding_rate: 3
  category_rate: 1
  kinds:
    soft:
      model: {column_dropout: 0.1, bins_l1: 0.007}
      optimizer: {learning_rate: 0.01, schedule: cosine}
    narrow:
      model:
        hidden: [64, 64]
        activation: relu
        bins: 16
        bins_l1: 0.002
        category_rate: 4
        category_l2: 10
      optimizer: {learning_rate: 0.01, averaging: 0.15}
      trainer: {steps: 800}
task:
  label_smoothing: 0.02
  smooth_towards: common
optimizer:
  warmup: 0.03
  beta2: 0.95
  weight_decay: 0.1
  averaging: 0.05
trainer:
  batches: 8
  smallest_batch: 64
  largest_batch: 256
  steps: 1000
  steps_growth: 0.5
  patience: auto
  keep: late
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.3,3))
    - model.bins=choice(0,16,64)
    - optimizer.weight_decay=tag(log,interval(1e-3,0.5))
