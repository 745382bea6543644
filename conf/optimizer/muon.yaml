# Muon orthogonalises the updates of matrices, and Adam moves the other parameters.
name: muon
learning_rate: 0.002
weight_decay: 0.01
options:
  consistent_rms: 0.2  # Scales Muon's updates to the size of Adam's, so one rate serves both.
