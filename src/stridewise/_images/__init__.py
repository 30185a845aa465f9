"""Images in files: what `sw.pyramid` and the command share.

An `Image` is an array with named axes, the `Meaning` of its values, its `Geometry` and its `Description`.
Each format reads a file into one and writes one out, and `resampled` stands between the two. So a TIFF
becomes a NIfTI in three steps, none of which knows of the other format.

A *chunk* is what a file stores in one piece, a *block* is what one task holds in memory, and a *draft* is a
result that has not yet taken its place.
"""
