"""The folders that runs and sweeps leave behind. No JAX."""
