name: rmsprop
learning_rate: 0.001
weight_decay: 0
beta2: 0.9
epsilon: 1.0e-7
nesterov: false
