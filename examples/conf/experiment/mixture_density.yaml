# @package _global_
# Bishop (1994): where one input has several right answers, predict a mixture of Gaussians.
defaults:
  - override /model: mlp
  - override /optimizer: adam

dataset:
  loader: mixture_density.folded_curve
task:
  outputs: 9  # A weight, a mean and a log standard deviation for each of three components.
  loss: mixture_density.negative_log_likelihood
  scale_targets: false
model:
  hidden: [32, 32]
  activation: tanh
optimizer:
  learning_rate: 0.01
  schedule: cosine
trainer:
  epochs: 200
  patience: null
