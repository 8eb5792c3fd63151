"""Proofs about models that hold of tests of every size."""
