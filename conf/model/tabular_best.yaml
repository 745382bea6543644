# @package _global_
# The default for tables with more variants, more folds and longer schedules.
defaults:
  - tabular

model:
  folds: 8
  few_folds_above: 50000
  kinds:
    soft_masked:
      model: {most_rows: 10000, activation: silu, bins: 32, column_dropout: 0.25, bins_l1: 0.004}
      optimizer: {learning_rate: 0.01}
    steps:
      model: {most_rows: 10000, bins: 96, embedding_rate: 8, bins_l1: 0.013, scale_l1: 0.05}
      optimizer: {learning_rate: 0.005}
optimizer:
  warmup: 0.015
  averaging: 0.075
trainer:
  steps: 1600
