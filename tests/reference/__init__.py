"""Each operator as plain loops, sharing no code with the library."""
