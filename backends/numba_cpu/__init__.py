"""The numba backend: generated kernels, compiled for the CPU."""
