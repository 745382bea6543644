# @package _global_
# The quickest of three budgets for one method: several variants, cross-validated and blended.
# docs/tabular.md says what each variant is for.
model:
  folds: 3
  few_folds_above: 10000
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
    sharp:
      model: {most_rows: 10000, embedding_rate: 8, category_rate: 8, bins_l1: 0.013, category_l2: 15}
      optimizer: {learning_rate: 0.003}
    sparse:
      model: {most_rows: 10000, scale_rate: 30, scale_l1: 0.22, bins_l1: 0.013}
      optimizer: {learning_rate: 0.002}
    wide:
      model:
        least_rows: 10001
        hidden: [256, 256]
        activation: silu
        bins: 64
        dropout: 0.15
        column_dropout: 0.02
        embedding_rate: 5
      optimizer: {learning_rate: 0.01, schedule: cosine, weight_decay: 0.03, averaging: 0.05}
      trainer: {steps: 3000, patience: null}
task:
  label_smoothing: 0.02
  smooth_towards: common
optimizer:
  warmup: 0.03
  beta2: 0.95
  weight_decay: 0.1
  averaging: 0.15
trainer:
  batches: 8
  smallest_batch: 64
  largest_batch: 256
  steps: 400
  patience: auto
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.3,3))
    - model.bins=choice(0,16,64)
    - optimizer.weight_decay=tag(log,interval(1e-3,0.5))
