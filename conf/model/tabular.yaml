# @package _global_
# The default for tables: tabular_fast with more variants, more folds and longer schedules.
defaults:
  - tabular_fast

model:
  folds: 5
  kinds:
    fine:
      model: {most_rows: 10000}
      optimizer: {learning_rate: 0.01}
    masked:
      model: {most_rows: 10000, column_dropout: 0.3, bins_l1: 0.009}
      optimizer: {learning_rate: 0.01}
    soft:
      model: {most_rows: 10000, activation: silu, bins: 32, column_dropout: 0.1, bins_l1: 0.007}
      optimizer: {learning_rate: 0.01}
    plain:
      model: {bins: 0, standardise: true, smooth_clip: null, scale_rate: 20, scale_l1: 0.022}
      optimizer: {learning_rate: 0.004}
    wide_fine:
      model:
        least_rows: 10001
        most_rows: 100000
        hidden: [256, 256]
        activation: silu
        bins: 160
        bins_l1: 0.002
        dropout: 0.15
        embedding_rate: 5
      optimizer: {learning_rate: 0.01, schedule: cosine, weight_decay: 0.03, averaging: 0.05}
      trainer: {steps: 3000, patience: null}
    deep:
      model:
        least_rows: 10001
        most_rows: 100000
        hidden: [256, 256, 256]
        dropout: 0.15
        embedding_rate: 1
      optimizer: {learning_rate: 0.004, schedule: cosine, weight_decay: 0.3, averaging: 0.05}
      trainer: {steps: 3000, patience: null}
    deep_masked:
      model:
        least_rows: 10001
        most_rows: 100000
        hidden: [256, 256, 256]
        dropout: 0.02
        column_dropout: 0.07
      optimizer: {learning_rate: 0.005, schedule: cosine, weight_decay: 0.3, averaging: 0.05}
      trainer: {steps: 3000, patience: null}
trainer:
  steps: 800
