# @package _global_
# The textbook 20-64-64-10 network with Nesterov momentum, on random rows.
defaults:
  - override /dataset: random
  - override /model: mlp
  - override /optimizer: nesterov

dataset:
  rows: 1000
  test_rows: 100
  validation_fraction: 0
  features: 20
  classes: 10
  labels: noise  # Nothing can be learnt from these. Try dataset.labels=learnable.
task:
  calibrate: false
model:
  hidden: [64, 64]
  dropout: 0.5
optimizer:
  schedule: inverse_time
  decay: 1.0e-6
trainer:
  epochs: 20
  batch_size: 128
  patience: null
  keep: last
