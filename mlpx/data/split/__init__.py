"""Which rows train, validate and test. `make_split` in make.py returns a `Split`."""
