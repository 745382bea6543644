# @package _global_
# A strong MLP for MNIST, in minutes and without augmentation. The recipe was chosen on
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
