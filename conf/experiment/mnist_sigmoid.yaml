# @package _global_
# The textbook 784-256-128-10 sigmoid network. Published test accuracy: 0.9247.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adam

dataset:
  validation_fraction: 0.2
task:
  calibrate: false
model:
  hidden: [256, 128]
  activation: sigmoid
  weight_init: glorot_uniform
trainer:
  epochs: 10
  batch_size: 2000
  patience: null
  keep: last
