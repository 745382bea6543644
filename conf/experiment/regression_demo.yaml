# @package _global_
# A 10-64-32-1 network that learns a noisy function of random rows.
defaults:
  - override /dataset: random
  - override /model: mlp
  - override /optimizer: adam

dataset:
  features: 10
  classes: 0
model:
  hidden: [64, 32]
trainer:
  epochs: 50
  batch_size: 32
  patience: null
  keep: last
