# Later groups win over earlier ones, and a typed value wins over all.
# Every setting and its default is in docs/settings.md.
defaults:
  - _self_
  - task: auto
  - trainer: default
  - model: null  # Follows the data: mnist_mlp for digits, tabular for tables, mlp for arrays.
  - optimizer: auto
  - dataset: null  # file if there is a dataset.path, else mnist.
  - experiment: null
  - override hydra/env: mlpx

optimizer:
  name: adam
  learning_rate: 0.001
seed: 0

hydra:
  output_subdir: null  # A run's config.yaml is its whole record.
