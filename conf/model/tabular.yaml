# @package _global_
# An ensemble with learnt embeddings, for tables. docs/tabular.md shows what each part earns.
model:
  hidden: [256, 256, 256]
  activation: mish
  dropout: 0.1
  members: 4
  smooth_clip: 3
  input_scale: true
  frequencies: 16
  bins: 32
  rate_multiplier: 6
optimizer:
  schedule: cosine
  warmup: 0.1
  beta2: 0.95
  clip_norm: 1
trainer:
  largest_batch: 256
  steps: 3000
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.5,10))
    - model.dropout=interval(0,0.4)
    - model.frequency_range=choice([0.03,1],[0.1,10],[1,30])
    - optimizer.weight_decay=tag(log,interval(1e-3,1))
