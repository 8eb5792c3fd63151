"""A compiled model, and a test, as a program for clingo."""
