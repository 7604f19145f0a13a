"""Subtle numerical faults in fused kernels, mostly on paths that only realistic shapes take."""
