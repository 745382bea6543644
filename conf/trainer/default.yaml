# Both follow the number of training rows.
epochs: null
batch_size: null
