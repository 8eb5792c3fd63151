"""Kernels in the PTX that nvcc, clang and Triton write."""
