"""Symbolic execution: from a test's code to its events, and from rf to its values."""
