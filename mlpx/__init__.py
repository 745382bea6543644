"""Train multilayer perceptrons from the command line, on JAX."""

__version__ = "0.1.0"
