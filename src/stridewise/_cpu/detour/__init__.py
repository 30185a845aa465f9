"""Runs a problem on a layout that suits its kernels, when the arrays' own does not.

Each thread copies a piece of the inputs into scratch, works there, and copies the results out. The pieces
are restrictions, so the bits are those of the whole problem.
"""
