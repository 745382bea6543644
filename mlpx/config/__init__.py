"""The typed settings, and the way from the command line to them."""
