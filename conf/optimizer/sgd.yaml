name: sgd
learning_rate: 0.05
