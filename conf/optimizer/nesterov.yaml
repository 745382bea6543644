name: sgd
learning_rate: 0.01
weight_decay: 0
momentum: 0.9
nesterov: true
