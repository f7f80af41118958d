"""Render an `Audit` as an HTML page, a Markdown summary and JUnit XML."""
