# Handwritten digits, bundled with mlpx.
name: mnist
validation_fraction: 0.1
