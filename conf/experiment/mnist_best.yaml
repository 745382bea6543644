# @package _global_
# As far as an MLP gets on MNIST in minutes, without augmentation. The settings were chosen on
# 10,000 validation rows, most of which then joined the training rows.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adamw

dataset:
  validation_fraction: 0.01  # Only to calibrate the smoothed probabilities.
task:
  label_smoothing: 0.1
model:
  hidden: [1024, 1024]
  members: 2
  norm: batch
  input_dropout: 0.25
  dropout: 0.2
optimizer:
  learning_rate: 0.003
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.05
trainer:
  epochs: 70
  batch_size: 256
  patience: null
  keep: last
