"""torch tensors: eager calls, autograd, and calls that torch records."""
