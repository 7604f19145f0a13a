"""Correct fused kernels of the kinds that people ship, emulated in NumPy. Their own specs are in `../ops`."""
