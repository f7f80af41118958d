"""Statistics of distance matrices and of adapted parameters."""
