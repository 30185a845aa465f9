"""xarray's DataArrays. Their dims supply the layout, and results get dims and coordinates back."""
