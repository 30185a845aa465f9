"""The formulas of a warp, written once for the kernels of the CPU and of the GPU.

A *mapping*, which is a matrix or an array of points, gives each output the *point* that it reads
(`coordinates`). Along each axis, the point selects a *window* of neighbouring samples, with a weight for each
(`windows`). The output is the weighted sum over the box of those windows, or a vote in it (`sampling`).

The numbers in these formulas are *jets*, which carry derivatives, so the same lines give every gradient.
"""
