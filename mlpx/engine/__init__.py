"""Compiled training and forward passes. No files, printing or clock."""
