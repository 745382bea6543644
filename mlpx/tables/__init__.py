"""From a file's bytes to cells, and back."""
