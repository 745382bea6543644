"""Networks and their training, on JAX. No files, printing or clock."""
