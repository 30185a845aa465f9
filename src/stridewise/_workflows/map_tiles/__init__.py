"""Running a model over an array in overlapping tiles.

A *stack* is the tiles of one call of the model, and an *answer* is what it gives for one tile. A *band* is
the tiles that start at one place on the first spatial axis, or the rows that they cover. The `Source` cuts
stacks out of `x`, band by band. Each result has a `Canvas`, which blends the answers and stores finished
rows.

All of this works on views in the *working order* of axes: batch axes, one channel axis, spatial axes.
"""
