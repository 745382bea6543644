"""From files to encoded rows. No JAX."""
