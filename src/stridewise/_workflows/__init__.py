"""Public functions that do a whole job, such as `map_tiles`, `preprocess`, `respace` and `identify`.

They are built on the operators in `_ops`. For example, `respace` works out the new lengths from an affine and
a spacing, calls `resize`, and returns the result with its new affine.
"""
