# @package _global_
# One MLP on digits that are distorted anew at each step (Simard et al., 2003; Ciresan et al., 2010).
# The recipe was chosen on 10,000 validation rows, most of which then joined the training rows.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adamw

dataset:
  validation_fraction: 0.01  # Only to calibrate the smoothed probabilities.
  augment: {shift: 1, rotate: 13, scale: 0.15, shear: 0.1, elastic: 1}
task:
  label_smoothing: 0.1
model:
  hidden: [768, 384, 256]
  activation: gelu
  norm: batch
optimizer:
  learning_rate: 0.006
  weight_decay: 0.05
  schedule: cosine
  warmup: 0.05
trainer:
  epochs: 100
  batch_size: 250
  patience: null
  keep: last
