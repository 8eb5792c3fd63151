"""Choices and axioms as CNF, for python-sat."""
