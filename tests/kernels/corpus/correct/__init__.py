"""Kernels that are right in unusual ways. None of them may fail."""
