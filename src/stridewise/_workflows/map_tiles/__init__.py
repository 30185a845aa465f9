"""Runs a model over an array in overlapping tiles.

A *stack* is the batch of tiles for one call of the model, and an *answer* is the model's output for one tile.
A *band* is the tiles that start at the same place on the first spatial axis, or the rows that they cover.

Take an image of 1000 x 1000 in tiles of 256. `grid` places the tiles. A `Source` cuts the stacks of the first
band out of `x`, and `loop` hands them to the `Model`. A `Canvas`, of which each result has one, blends the
answers. When the band is done, the canvas stores the rows that no later tile overlaps, and the next band
begins.

All of this works on views whose axes are in the *working order*: the batch axes, one channel axis, and then
the spatial axes.
"""
