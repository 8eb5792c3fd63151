"""Whole C programs, from their LLVM IR to threads without calls or loops."""
