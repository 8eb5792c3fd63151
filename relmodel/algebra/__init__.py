"""Relational algebra over events: terms, their simplification and their bounds."""
