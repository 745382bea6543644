# @package _global_
# The default for tables: tabular_fast with more variants and more folds.
defaults:
  - tabular_fast

model:
  folds: 5
  kinds:
    masked:
      model: {column_dropout: 0.27, bins_l1: 0.005, scale_l1: 0.02, category_rate: 5, category_l2: 12}
      optimizer: {learning_rate: 0.01, schedule: cosine, weight_decay: 0.3}
    deep:
      model:
        hidden: [128, 128, 128]
        cross: false
        activation: relu
        bins_l1: 0.004
        embedding_rate: 4
        scale_rate: 20
        category_rate: 5
        category_l2: 12
      optimizer: {learning_rate: 0.005, schedule: cosine, weight_decay: 0.3}
      trainer: {steps: 2000}
    sharp:
      model:
        bins_l1: 0.008
        embedding_rate: 8
        scale_rate: 20
        scale_l1: 0.03
        category_rate: 8
        category_l2: 20
      optimizer: {learning_rate: 0.005, schedule: cosine}
