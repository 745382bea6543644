"""A whole model as one ONNX graph: preprocessing, networks and decoding."""
