"""The observed entries: reading them in slabs, how they link the slices, and products with them."""
