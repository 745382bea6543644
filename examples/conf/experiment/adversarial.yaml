# @package _global_
# Madry et al. (2018): train on the worst change that an attacker can find for each image.
defaults:
  - override /dataset: mnist
  - override /model: mnist_mlp
  - override /optimizer: adam

task:
  objective: adversarial.worst_loss
options:
  epsilon: 0.1  # The most that a pixel may change, on a scale of 0 to 1.
optimizer:
  learning_rate: 0.002
trainer:
  epochs: 12
  keep: last
