"""The version of mlpx."""

__version__ = "0.3.0"
