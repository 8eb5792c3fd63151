"""The litmus tests and assembly languages of GPUs."""
