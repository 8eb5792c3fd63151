"""The cat language: from the text of a model to terms."""
