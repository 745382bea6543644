# @package _global_
# Hinton et al. (2015): a small student learns more from a teacher's probabilities than from labels.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adam

dataset:
  train_rows: 3000
task:
  objective: distillation.soft_targets
options:
  teacher: ???  # The folder of another run on MNIST.
  temperature: 4
model:
  hidden: [128]
optimizer:
  learning_rate: 0.01
  schedule: cosine
trainer:
  batch_size: 100
  epochs: 60
  patience: null
  keep: last
