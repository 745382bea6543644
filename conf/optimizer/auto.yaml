# Adam, with the rate, the betas and the weight decay that the model's option gives.
