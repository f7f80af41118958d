"""The experiments of "On the Subspace Structure of Gradient-Based Meta-Learning"."""
