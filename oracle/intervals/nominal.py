"""True values in float64, at a fraction of the cost of intervals or of multiprecision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ...spec.dtypes import FLOAT32, Array
from ...spec.op import OpSpec
from ...spec.program import Node
from ...spec.shapes import SCATTERS, reduced_axes, result_shape
from ..references.slopes import SLOPES
from ..references.table import reference_of, true_values
from ..sets.groups import UFUNCS, target_elements
from .bounds import Bounds
from .interpreter import Interpreter
from .sparse import Csr

_REDUCTIONS = {"plus": np.sum, "mean": np.mean, "larger": np.max, "smaller": np.min, "variance": np.var}


def true_result(spec: OpSpec, operands: Sequence[Array]) -> Array:
    """Of an elementwise op that has slopes."""
    reference = reference_of(spec)
    if reference.real and SLOPES[str(spec.reference)].shape != "irregular":  # Arithmetic, which broadcasts.
        return np.asarray(reference.real(FLOAT32, *operands).approximate())
    whole = np.broadcast_arrays(*operands)
    values = true_values(reference, FLOAT32, [x.ravel() for x in whole], {}, False).value.approximate()
    return values.reshape(whole[0].shape)


def in_float64(spec: OpSpec, args: Sequence[Bounds], attrs: Mapping[str, Any]) -> Array | None:
    """An op on the nominal values of its operands. None for the rarer calls, which are left to the interval rules."""
    values = [x.nominal for x in args]
    if args[0].dtype.kind != "float" or not all(x.size for x in values):
        return None
    if spec.is_elementwise:
        return true_result(spec, values) if spec.reference in SLOPES else None
    if spec.shape == "matmul":
        return np.asarray(np.matmul(*values))
    if spec.shape in SCATTERS and spec.combine in ("plus", "minus"):
        if not args[1].is_point or spec.undefined(args[0].dtype, values, attrs):
            return None
        (ref, indices, updates), result = values, np.array(values[0], order="C")
        UFUNCS[spec.combine].at(result.reshape(-1), target_elements(spec.shape, ref.shape, indices, 0), updates.ravel())
        return result
    if spec.shape != "reduce" or spec.combine not in _REDUCTIONS:
        return None
    options = {"ddof": attrs.get("correction", 0)} if spec.combine == "variance" else {}
    axes = reduced_axes(attrs.get("axis"), values[0].ndim)
    if options.get("ddof", 0) >= prod(values[0].shape[axis] for axis in axes):  # NumPy would warn.
        return None
    reduced = _REDUCTIONS[spec.combine](values[0], axes, **options)
    return np.reshape(reduced, result_shape("reduce", [values[0].shape], attrs))


def as_point(x: Any) -> Any:
    return replace(x, values=as_point(x.values)) if isinstance(x, Csr) else Bounds.of(x.nominal, x.dtype)


class NominalInterpreter(Interpreter):
    """Each node starts from points. From wide bounds, some rules would take the middle for the true value."""

    def node(self, node: Node, args: Sequence[Any]) -> Any:
        made = super().node(node, args)
        if node.blocks or not node.result:
            return made
        return tuple(map(as_point, made)) if node.later_results else as_point(made)
