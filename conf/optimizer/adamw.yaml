# The rate is the model's own, or else 0.001.
name: adamw
weight_decay: 0.01
beta2: 0.999
nesterov: false
