"""Runs compiled kernels on the threads of the CPU.

A *program* is a list of steps, packed into 64-bit words. Each step is a kernel with its arguments, and is
divided into independent *tasks*. The *launcher* runs a program, and shares each step's tasks among the *pool*
of threads. A *tape* is a recording of a planner's arithmetic, which can be replayed to make the program for a
new size. The launcher, the pool and the tapes all run as compiled code.

When a resize is called again with the same shape, `from_python` reads the arrays' addresses and releases the
GIL, and `launcher` runs the stored program. For a new shape, `tape` first makes the program in microseconds.
"""
