# @package _global_
# mnist_best's recipe as one wider network, for Fashion-MNIST, whose textures bear less noise.
defaults:
  - mnist_best
  - override /dataset: fashion_mnist

model:
  hidden: [1024, 512]
  members: 1
  input_dropout: 0.1
  dropout: 0.2
optimizer:
  learning_rate: 0.003
  beta2: 0.999
trainer:
  epochs: 70
