# @package _global_
# A bottleneck of 32 units, which suits images. For a table, choose one below its number of columns.
model:
  hidden: [256, 32, 256]
  activation: gelu
optimizer:
  schedule: cosine
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.1,10))
    - optimizer.weight_decay=tag(log,interval(1e-4,1))
