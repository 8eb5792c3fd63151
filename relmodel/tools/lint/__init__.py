"""Mistakes in a model, found with no test."""
