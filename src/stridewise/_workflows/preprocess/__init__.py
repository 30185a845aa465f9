"""From photographs to a model's input, in one pass.

`api` has the operator, and `options` and `shapes` its checks. Most calls then run `direct`ly: the images'
addresses and lengths go into a table, and nothing is planned or cached for them. Dask, JAX and whatever torch
records or differentiates take the operator's problem instead, as for any other operator.
"""
