"""Correct fused kernels that need PyTorch, JAX or Triton. Their own specs are in `../ops`."""

import os

# Triton reads this when it is first imported, and PyTorch may be what imports it.
os.environ["TRITON_INTERPRET"] = "1"
