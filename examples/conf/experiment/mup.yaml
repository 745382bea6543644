# @package _global_
# Yang et al. (2022): under muP, the best learning rate of a narrow network suits a wide one.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adam

dataset:
  validation_fraction: 0.05
task:
  calibrate: false
model:
  hidden: [64, 64]
  mup_width: 64
optimizer:
  schedule: linear
trainer:
  batch_size: 128
  max_steps: 200
