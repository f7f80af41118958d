"""Helpers for the checks of Gao & Chaudhari's experiments."""
