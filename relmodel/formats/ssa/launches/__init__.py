"""Runs all the threads of a GPU launch once, and gives a trace. It knows no language's syntax."""
