# @package _global_
# Nakkiran et al. (2019): with noisy labels, test error peaks where a network can just fit them.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adam

dataset:
  train_rows: 4000
  label_noise: 0.2
  validation_fraction: 0
optimizer:
  learning_rate: 0.003
  schedule: cosine
trainer:
  batch_size: 200
  max_steps: 16000
  eval_every: 4000
