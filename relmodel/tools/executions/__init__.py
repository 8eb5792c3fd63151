"""The candidate executions of tests, as polars frames and as pictures."""
