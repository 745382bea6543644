"""One run, from its config to its folder. Start reading at train.py."""
