# @package _global_
# mnist_best for Fashion-MNIST, whose textures bear less noise. Chosen on validation rows likewise.
defaults:
  - mnist_best
  - override /dataset: fashion_mnist

model:
  hidden: [1024, 512]
  input_dropout: 0.1
