"""Kernels and compilers with one narrow fault each, and kernels that are right in unusual ways."""
