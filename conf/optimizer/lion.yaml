# Lion steps by the sign of its momentum, so it needs a lower rate than Adam, and more decay.
name: lion
learning_rate: 0.0003
weight_decay: 0.1
beta2: 0.99
