"""Checks on what a compiler emits for AMD GPUs."""
