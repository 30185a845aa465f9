"""Runs operators lazily on Dask arrays.

Each chunk of a result is computed by a *restriction*: the call's problem, cut down to that chunk, which gives
the same bits as the whole. A *rim*, or halo, is the few layers of a chunk that its neighbours' windows reach.

Take a volume that is halved. `chunks` decides where to cut the result. `reads` finds that each of those
chunks needs one chunk of the input and the rims of its neighbours. `kind` builds the graph, and each task in
it (`tasks`) runs the NumPy kernels on what it was given. For a large input, `reread` cuts the rims from a
second reading, so that no chunk waits in memory.
"""
