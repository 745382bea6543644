# @package _global_
# No hidden layer: linear or logistic regression.
model:
  hidden: []
  rate_multiplier: 3
optimizer:
  schedule: cosine
  clip_norm: 5
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.3,30))
    - optimizer.weight_decay=tag(log,interval(1e-4,1))
