"""Describes what a call computes, with a file for each family of operators.

A *problem* is a frozen description of a map from arrays to arrays. It knows nothing of strides, devices or
other libraries. Its *restriction* is the problem that gives just one box of the result, with the same bits.
Its *gradient* is another problem.

`max_pool(x, 2)` of 8 elements is a `MaxPool` with one window, and has 4 outputs. Its restriction to outputs 2
and 3 is a `MaxPool` that reads inputs 4 to 7, and Dask runs that for one chunk. `base` lists what every
problem must provide.
"""
