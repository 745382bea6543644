# @package _global_
# A strong ensemble of MLPs for MNIST, in minutes and without augmentation. The recipe was
# chosen on 10,000 validation rows, most of which then joined the training rows.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adamw

dataset:
  validation_fraction: 0.01  # Only to calibrate the smoothed probabilities.
task:
  label_smoothing: 0.1
model:
  hidden: [768, 384, 256, 256]
  members: 4
  norm: batch
  input_dropout: 0.25
optimizer:
  learning_rate: 0.006
  beta2: 0.99
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.05
trainer:
  epochs: 40
  batch_size: 256
  patience: null
  keep: last
