"""Describes what an operator does along each axis, whatever the strides or the device.

A *layout* says which axes are spatial. A *window* slides along one axis, with a size, a stride, a dilation
and padding. A *tap* is one input that an output reads, with its weight. A *sampling* says where a resize's
outputs lie on one axis and which filter they use, and a *table* lists the taps that follow from it.

For `resize(x, (5, 7), layout="HWC")`, `layout` finds that axes 0 and 1 are spatial. Each gets a `Sampling`,
from which the compiled code in `tables` fills a table: for each output, its first input and its weights.
"""
