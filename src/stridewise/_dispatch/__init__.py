"""From a call to a run: plans, their cache, `out=`, and a file for each kind of array."""
