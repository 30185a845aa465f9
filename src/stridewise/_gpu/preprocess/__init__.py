"""Preprocessing on a GPU.

A `stack` of one geometry takes the kernels of `resize`, which can be tailored to it. For `lists` and boxes,
the host packs each image's record and tables into one buffer (`packing`). One transfer and at most two
`kernels` then do the whole batch, and their code does not depend on any length.
"""

from stridewise._gpu.preprocess.stack import lower

__all__ = ["lower"]
