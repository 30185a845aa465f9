"""The public operators: signature, docstring and checks. Each builds a problem."""
