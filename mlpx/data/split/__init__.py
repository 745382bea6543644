"""Which rows train, validate and test. `make_split` in make.py gives a `Split`."""
