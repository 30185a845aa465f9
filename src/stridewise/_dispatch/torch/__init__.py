"""Runs operators on torch tensors.

An *eager* call runs at once. A *recorded* call is one that torch is tracing, as under `torch.compile` or
`torch.export`.

For an eager resize of a tensor that needs a gradient, `kind` checks the tensor and finds the job. `autograd`
adds a node to the graph, and `job` runs the CPU or the GPU kernels. The backward pass runs the gradient's job
in the same way, so derivatives of every order share this code. For a recorded call, `traced` adds the graph
node `stridewise::run` instead, and `shapes` gives the shape of its result.
"""
