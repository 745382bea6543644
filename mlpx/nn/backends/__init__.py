"""The back ends on which the forward pass runs: Flax, NumPy and ONNX."""
