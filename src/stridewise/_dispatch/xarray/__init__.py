"""Runs operators on the arrays inside xarray's DataArrays, and gives the results dims and coordinates.

An *origin* says which axis of the input an axis of the result runs along, and where on it the new elements
lie. Each operator reports the origins of its result.

To halve an array with the dims `("c", "y", "x")`, `dims` turns those names into the layout CHW, and `kind`
calls `resize` on the NumPy or Dask array inside. `labels` then keeps the coordinate of `c`, and computes new
ones for `y` and `x` from their origins.
"""
