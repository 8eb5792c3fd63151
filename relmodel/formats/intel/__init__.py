"""What the two x86 notations share: the meaning of instructions."""
