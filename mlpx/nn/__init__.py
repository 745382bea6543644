"""The network. Its forward pass is written once, and runs on the back ends in `backends`."""
