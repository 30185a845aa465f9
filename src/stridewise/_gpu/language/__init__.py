"""A small language whose kernels run once, over symbolic values, and so write their own Triton source.

Rank, windows and tables differ from call to call, and Python handles them far better than Triton's
compile-time code can. Equal expressions are written once, so neighbouring outputs share loads and sums.
"""
