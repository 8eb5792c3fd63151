"""Terms as joins and group-bys, for all candidates of all skeletons in a batch at once."""
