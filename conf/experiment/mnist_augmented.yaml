# @package _global_
# One MLP on digits that are distorted anew at each step (Simard et al., 2003; Ciresan et al., 2010).
# The recipe was chosen by 6-fold cross-validation on the training rows.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adamw

dataset:
  validation_fraction: 0.01  # Only to calibrate the smoothed probabilities.
  augment: {shift: 1.5, rotate: 17, scale: 0.2, shear: 0.2, elastic: 0.6}
task:
  label_smoothing: 0.1
model:
  hidden: [768, 384, 256]
  activation: gelu
  norm: batch
optimizer:
  learning_rate: 0.004
  weight_decay: 0.02
  schedule: cosine
  warmup: 0.05
trainer:
  epochs: 100
  batch_size: 250
  patience: null
  keep: last
