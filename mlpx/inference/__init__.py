"""What a trained run can do. It needs nothing of training or resuming."""
