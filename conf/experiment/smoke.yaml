# @package _global_
# For CI: takes a few seconds, and exits with 1 if the model does not learn.
defaults:
  - override /dataset: random
  - override /model: mlp
  - override /optimizer: adam

dataset:
  features: 8
model:
  hidden: [32]
trainer:
  epochs: 20
  require: ["accuracy>=0.8"]
