"""The checks and planted faults of the claims in `spec/open_questions/`."""
