# @package _global_
# Power et al. (2022): a network memorises modular addition, and generalises only much later.
defaults:
  - override /model: mlp
  - override /optimizer: adamw

dataset:
  loader: grokking.sums
  validation_fraction: 0.4
  test_fraction: 0
  scaling: none
options:
  p: 31
task:
  name: multiclass
  calibrate: false
model:
  hidden: [192]
optimizer:
  learning_rate: 0.01
  weight_decay: 1.0
  beta2: 0.98
  schedule: constant
trainer:
  batch_size: full
  max_steps: 8000
  eval_every: log
  keep: last
