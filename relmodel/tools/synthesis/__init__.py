"""Making up tests: all critical cycles, or one that tells two models apart."""
