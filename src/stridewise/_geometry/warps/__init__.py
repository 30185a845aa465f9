"""The formulas of a warp, written once for the kernels of the CPU and of the GPU.

A *mapping* is a matrix or an array of points. It gives each output the *point* of the input that it samples.
Along each axis, that point selects a *window* of neighbouring samples, each with a weight.

Take a linear warp of an image. For one output, `coordinates` gives the point (2.25, 7.5). `windows` selects
rows 2 and 3 with the weights 0.75 and 0.25, and columns 7 and 8 with a half each. `sampling` adds up those
four weighted pixels, or lets them vote if they are labels.

The numbers in these formulas are *jets*, which carry their own derivatives. So the same code gives every
gradient.
"""
