"""A PyTorch or NumPy reference as a spec, and the kernel that is checked against it."""
