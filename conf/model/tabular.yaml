# @package _global_
# An ensemble with learnt embeddings, for tables. docs/tabular.md shows what each part earns.
model:
  hidden: [256, 256]
  activation: mish
  dropout: 0.15
  members: 6
  smooth_clip: 3
  input_scale: true
  scale_rate: 5
  bins: 64
  embedding_rate: 5
  one_hot_limit: 2
  rate_multiplier: 10
task:
  label_smoothing: 0.1
  smooth_towards: common
optimizer:
  schedule: cosine
  warmup: 0.1
  beta2: 0.95
  weight_decay: 0.03
  clip_norm: 1
  averaging: 0.05
trainer:
  largest_batch: 256
  steps: 3000
  patience: null
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(1,20))
    - model.dropout=interval(0,0.4)
    - model.bins=choice(0,16,64)
    - optimizer.weight_decay=tag(log,interval(1e-3,0.3))
