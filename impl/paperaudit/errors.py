"""The exception that the harness raises for invalid input."""


class AuditError(ValueError):
    """A spec file, an option or a stored audit is invalid; a one-line message names the cause."""
