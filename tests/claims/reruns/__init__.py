"""The checks and planted faults of the claims in `spec/reruns/`."""
