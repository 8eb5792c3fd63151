"""AMD GPUs: GCN assembly for gfx6 to gfx9, and LLVM IR with scoped atomics."""
