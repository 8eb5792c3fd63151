"""The one small language that every input format is lowered to."""
