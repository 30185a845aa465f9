"""Takes a call of an operator to the program that runs it, for every kind of array.

A *kind* is the module for one library's arrays, such as `numpy` or `torch`. A *request* is a call without its
arrays. A *recipe* is a request with the arrays' dtypes and ranks, but not their lengths. A *job* is a recipe
with the lengths, and holds a compiled *program* for each set of strides. A `Plan` is a job that the user
keeps.

For `max_pool(x, 2, layout="NHWC")`, `operator` splits the call into a request and `x`, and picks the kind
`numpy`. That gets the job for the shape of `x`, allocates the result, and runs the program. When the same
call comes again, `operator` finds the program with one look-up. docs/architecture.md has the whole path.
"""
