"""Test code for the subspace experiments: synthetic records, and independent definitions."""
