"""The folders that runs and sweeps write. This package needs no JAX."""
