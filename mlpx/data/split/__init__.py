"""Which rows train, validate and test. Start at split.py."""
