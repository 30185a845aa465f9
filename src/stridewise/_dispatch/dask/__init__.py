"""Dask arrays: each chunk of a lazy result is the problem restricted to that chunk."""
