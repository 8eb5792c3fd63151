"""LLVM IR with scoped atomics."""
