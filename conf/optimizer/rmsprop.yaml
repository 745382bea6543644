name: rmsprop
learning_rate: 0.001
beta2: 0.9
epsilon: 1.0e-7
nesterov: false
