"""From tests and models to outcomes."""
