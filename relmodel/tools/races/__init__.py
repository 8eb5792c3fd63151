"""Data races in shader kernels."""
