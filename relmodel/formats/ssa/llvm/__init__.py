"""LLVM IR: the reader, and litmus tests whose threads are kernels with scoped atomics."""
