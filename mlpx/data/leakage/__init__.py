"""Finds leakage: columns that reveal the target, and scored rows that were trained on."""
