# @package _global_
# Sitzmann et al. (2020): a network of sines maps a pixel's position to its colour.
defaults:
  - override /model: mlp
  - override /optimizer: adam

dataset:
  loader: siren.pixels
  scaling: symmetric
  validation_fraction: 0.05
  test_fraction: 0
options:
  frequency: 30
model:
  block: siren.Sine
  hidden: [96, 96, 96]
  weight_init: zeros  # For the output layer.
optimizer:
  learning_rate: 0.0005
  schedule: cosine
trainer:
  batch_size: 512
  max_steps: 5000
  eval_every: 500
