"""Turns photographs into a model's input, in one pass.

`api` has the operator, `options` and `shapes` check its arguments, and `routes` decides how a call runs.

A list of photographs runs *directly*: their addresses and sizes go into a table, which one launch of the
kernel works through, and nothing is planned or cached for those sizes. A single array runs as a problem, like
a call of any other operator. So do Dask and JAX arrays, and tensors that torch records or differentiates.
"""
