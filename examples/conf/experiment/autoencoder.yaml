# @package _global_
# Hinton and Salakhutdinov (2006): a network squeezes each digit through a few numbers.
defaults:
  - override /dataset: mnist
  - override /task: autoencoder
  - override /model: mlp
  - override /optimizer: adam

model:
  hidden: [256, 32, 256]
  activation: [gelu, identity, gelu]
optimizer:
  learning_rate: 0.003
  schedule: cosine
trainer:
  epochs: 15
