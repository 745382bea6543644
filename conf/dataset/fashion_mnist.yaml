# Pictures of clothes, by Zalando Research. Downloaded once.
name: fashion_mnist
validation_fraction: 0.1
