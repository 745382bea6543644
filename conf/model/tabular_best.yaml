# @package _global_
# The default for tables with more variants and more folds.
defaults:
  - tabular

model:
  folds: 8
  kinds:
    sparse:
      model: {activation: relu, bins: 16, bins_l1: 0.013, scale_rate: 30, scale_l1: 0.22}
      optimizer: {learning_rate: 0.002, averaging: 0.15}
      trainer: {steps: 800}
    fine:
      model:
        bins: 128
        bins_l1: 0.002
        dropout: 0.15
        embedding_rate: 5
        category_rate: 5
        category_l2: 20
      optimizer: {learning_rate: 0.01, schedule: cosine, weight_decay: 0.03}
