"""All the executions of a GPU launch, from a few of its traces."""
