"""The `taskspace` command."""
