# The rate is the model's own, or else 0.001.
name: adam
weight_decay: 0
beta2: 0.999
nesterov: false
