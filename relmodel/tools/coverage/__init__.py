"""Which parts of a model its tests exercise, found by mutating the model."""
