# Schedule-free AdamW (Defazio et al., 2024). It wants a warm-up, and a higher rate than Adam.
name: schedule_free
learning_rate: 0.005
weight_decay: 0.01
beta2: 0.999
schedule: constant
warmup: 0.05
averaging: 0
