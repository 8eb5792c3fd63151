"""relmodel: a weak-memory model checker for cat models."""

__version__ = "0.1.0"
