"""One package for each command, with its own report."""
