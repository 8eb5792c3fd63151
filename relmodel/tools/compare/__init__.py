"""Models side by side over a batch, and their stored results."""
