name: sgd
learning_rate: 0.05
momentum: 0
nesterov: false
