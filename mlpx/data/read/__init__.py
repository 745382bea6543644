"""Reads a table's cells into typed columns, for training or by a stored schema."""
