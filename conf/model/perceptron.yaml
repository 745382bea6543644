# @package _global_
# No hidden layer: linear or logistic regression.
model:
  hidden: []
  weight_init: normal
  rate_multiplier: 10
optimizer:
  schedule: cosine
  clip_norm: 1
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(1,100))
    - optimizer.weight_decay=tag(log,interval(1e-4,1))
