"""Runs operators on JAX arrays.

Outside a trace, `kind` runs the kernels at once on the array's own memory (`arrays`). Inside one, such as
`jit` or `grad`, it binds a single JAX `primitive` whose parameter is the job.

For a resize under `jit`, the primitive registers the job's program with `handler`, under a hash of the
problem. XLA later calls the handler with that hash and its buffers, and the program runs without Python.
Under `grad`, `derivatives` binds the same primitive with the job of the gradient.
"""
