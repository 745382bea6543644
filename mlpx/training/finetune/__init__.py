"""Fine-tuning: a run that starts from the weights of the run in `model.init_from`."""
