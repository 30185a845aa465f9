"""Shapes, layouts, windows and taps: what an operator does along each axis."""
