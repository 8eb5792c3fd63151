"""What every layer needs: source text, errors, limits, files and tokens."""
