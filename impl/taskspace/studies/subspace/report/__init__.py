"""The tables and figures of the experiments."""
