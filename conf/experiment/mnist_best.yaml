# @package _global_
# A strong ensemble of MLPs for MNIST, in minutes, with noise but no distortions.
# The recipe was chosen by 6-fold cross-validation on the training rows.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adamw

dataset:
  validation_fraction: 0.01  # Only to calibrate the smoothed probabilities.
  augment: {noise: 0.3}
task:
  label_smoothing: 0.1
model:
  hidden: [768, 384, 256, 256]
  members: 4
  activation: gelu
  norm: batch
  input_dropout: 0.15
optimizer:
  learning_rate: 0.006
  beta2: 0.99
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.05
trainer:
  epochs: 38
  batch_size: 256
  patience: null
  keep: last
