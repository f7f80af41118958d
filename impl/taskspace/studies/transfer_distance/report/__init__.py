"""The tables and figures that the report shows beside each verdict."""
