"""From files to encoded rows: loading, typing, splitting and encoding. It needs no JAX."""
