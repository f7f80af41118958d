"""The papers' experiments: for each study, its settings, its job and its decision rules."""
