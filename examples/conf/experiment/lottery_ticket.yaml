# @package _global_
# Frankle and Carbin (2019): a pruned network trains well from its own starting weights.
defaults:
  - override /dataset: mnist
  - override /model: mlp
  - override /optimizer: adam

task:
  calibrate: false
model:
  hidden: [300, 100]
optimizer:
  learning_rate: 0.003
  schedule: cosine
trainer:
  batch_size: 128
  max_steps: 2000
  snapshot_every: 2000  # This keeps step 0 too.
