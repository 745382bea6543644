# Seeded uniform features.
name: random
rows: 1000
features: 20
classes: 2
labels: learnable
