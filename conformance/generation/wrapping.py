"""Negative indices in a gather. The Array API and ONNX count them from the end, and other libraries refuse them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...spec.dtypes import Array, dtype_of
from ...spec.formulas.shapes import bounds, sizes_of
from ...spec.op import OpSpec
from ...spec.program import Program, walk
from ...spec.shapes import GATHERS, SCATTERS, one_axis


def with_indices_wrapped(spec: OpSpec, program: Program, inputs: Sequence[Array]) -> list[Array]:
    """The inputs with a length added to each negative index, if the program gathers and does not scatter."""
    wrapped = list(inputs)
    for at, lengths in _lengths(spec, program, inputs, program.attributes).items():
        wrapped[at] = np.where(inputs[at] < 0, inputs[at] + lengths, inputs[at]).astype(inputs[at].dtype)
    return wrapped


def _lengths(spec: OpSpec, program: Program, inputs: Sequence[Array], attrs: Mapping[str, Any]) -> dict[int, Array]:
    """By the position of each operand of indices: the lengths that it addresses."""
    if not (formula := spec.formula):
        if spec.shape not in GATHERS:
            return {}
        x, indices = inputs
        if spec.shape == "gather_nd":
            return {1: np.array(x.shape[: indices.shape[-1]])}
        return {1: np.array(x.shape[one_axis(attrs.get("axis"), x.ndim)])}
    rules = {formula.ops[node.op].shape for node in walk(program.nodes) if node.op in formula.ops}
    if rules.isdisjoint(GATHERS) or not rules.isdisjoint(SCATTERS):
        return {}
    sizes = {**attrs, **sizes_of(formula, inputs)}
    return {
        at: bounds(operand, sizes)
        for at, operand in enumerate(formula.inputs)
        if operand.below and not operand.part_of and dtype_of(inputs[at]).kind == "signed"
    }
