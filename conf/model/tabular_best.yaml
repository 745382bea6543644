# @package _global_
# The default for tables with one more variant and more folds.
defaults:
  - tabular

model:
  folds: 8
  kinds:
    sparse:
      model: {activation: relu, bins: 16, bins_l1: 0.013, scale_rate: 30, scale_l1: 0.22}
      optimizer: {learning_rate: 0.002, averaging: 0.15}
      trainer: {steps: 800}
