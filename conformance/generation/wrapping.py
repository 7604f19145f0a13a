"""Negative indices in a gather. The Array API and ONNX count them from the end, and other libraries refuse them."""

from collections.abc import Sequence

import numpy as np

from ...spec.dtypes import Array, dtype_of
from ...spec.op import OpSpec
from ...spec.program import Program, walk
from ...spec.shapes import GATHERS, SCATTERS


def with_indices_wrapped(spec: OpSpec, program: Program, inputs: Sequence[Array]) -> list[Array]:
    """The inputs with a length added to each negative index, if the program gathers and does not scatter."""
    rules = {spec.ops[node.op].shape for node in walk(program.nodes) if node.op in spec.ops}
    if rules.isdisjoint(GATHERS) or not rules.isdisjoint(SCATTERS):
        return list(inputs)
    sizes = spec.signature.sizes_of(inputs, program.attributes)
    return [
        np.where(x < 0, x + given.bounds(sizes), x).astype(x.dtype) if given.below and dtype_of(x).min else x
        for given, x in zip(spec.signature.inputs, inputs, strict=True)
    ]
