"""The public operators, with their signatures, docstrings and checks of arguments.

The body of an operator never sees data. It gets a `Spec` for each array, which is a shape and a dtype, and
returns a `Call` that holds the *problem*: a description of what to compute.

For `transpose(x, (1, 0))`, the body checks the axes and returns a call of the problem `Transpose`. The
decorator `@operator` does the rest. It allocates the result and runs the kernels, for any kind of array.
"""
