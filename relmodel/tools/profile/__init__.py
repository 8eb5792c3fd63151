"""What each part of a model costs."""
