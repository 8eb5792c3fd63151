"""Checking whole programs for failed assertions, races, memory errors and hangs."""
