"""The parts that herd7's .litmus formats have in common."""
