# @package _global_
# The textbook 784-256-256-10 sigmoid network with normal starting weights.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adam

dataset:
  validation_fraction: 0
task:
  calibrate: false
model:
  hidden: [256, 256]
  activation: sigmoid
  weight_init: normal
  weight_stddev: 0.1
  bias_init: normal
  bias_stddev: 1.0
trainer:
  epochs: 20
  batch_size: 100
  patience: null
  keep: last
