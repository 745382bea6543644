name: sgd
learning_rate: 0.01
momentum: 0.9
