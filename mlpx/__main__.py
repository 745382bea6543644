"""`python -m mlpx` is `mlpx`."""

from mlpx.cli import run

run()
