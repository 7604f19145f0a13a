"""opconform run -b examples/fused_kernels.py --spec examples/ops"""

import numpy as np


def add_rms_norm(x, residual, weight):
    wide = np.promote_types(x.dtype, np.float32)
    h = x.astype(wide) + residual.astype(wide)
    rms = np.sqrt(np.einsum("...i,...i", h, h)[..., None] / wide.type(h.shape[-1]) + wide.type(1e-6))
    return (h / rms * weight.astype(wide)).astype(x.dtype), h.astype(x.dtype)
