"""`python -m mlpx` is `mlpx`."""

from mlpx.cli import run

if __name__ == "__main__":  # A local cluster's workers import this file too.
    run()
