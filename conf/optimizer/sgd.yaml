name: sgd
learning_rate: 0.05
weight_decay: 0
momentum: 0
nesterov: false
