"""From paths to outcomes: loading, units of work, workers, and the printing of outcomes."""
