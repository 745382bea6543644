# @package _global_
# A plain network for any data.
model:
  hidden: [128, 128]
  activation: relu
sweep:
  search:
    - model.rate_multiplier=tag(log,interval(0.1,10))
    - model.hidden=choice([64,64],[128,128],[256,256],[256,256,256])
    - model.dropout=interval(0,0.5)
    - optimizer.weight_decay=tag(log,interval(1e-4,1))
