# @package _global_
# No hidden layer: linear or logistic regression.
model:
  hidden: []
  weight_init: normal
optimizer:
  learning_rate: 0.01
  schedule: cosine
  clip_norm: 1
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.1,10))
    - optimizer.weight_decay=tag(log,interval(1e-4,1))
