"""Runs compiled kernels: the launcher, the thread pool and memory."""
