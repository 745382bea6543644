# @package _global_
# On MNIST: 784-256-128-10.
model:
  hidden: [256, 128]
  activation: relu
  dropout: 0.0
optimizer:
  schedule: cosine
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.3,10))
    - model.dropout=interval(0,0.4)
    - optimizer.weight_decay=tag(log,interval(1e-4,0.3))
