"""The decision rules that the spec states. Each keyword parameter is a threshold in the spec."""
