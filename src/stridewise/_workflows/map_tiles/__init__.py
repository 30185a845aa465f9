"""Runs a function on the tiles of a large array, and blends its answers."""
