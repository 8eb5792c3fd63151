"""The assembly languages of CPUs."""
