"""Functions composed from the operators."""
