"""True values for `evaluate`, in multiprecision. Zeros' signs, infinities and NaN come from the float64 pass."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import mpmath
import numpy as np

from ...spec.dtypes import Array
from ...spec.formulas.functions import NODE_NAMES
from ...spec.op import OpSpec
from ...spec.program import Node
from ...spec.shapes import reduced_axes
from ..reals import from_multiprecision
from ..references import reference_of
from . import sparse
from .bounds import Bounds, nearest
from .interpreter import Interpreter

PRECISION = 2200
"""Bits: any sum of float64 values is exact."""
_OPS: dict[Any, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negative": operator.neg,
    "floor": mpmath.floor,
    "round": mpmath.nint,
    "remainder": operator.mod,
    "floor_divide": lambda x, y: mpmath.floor(x / y),
}
_numbers = np.frompyfunc(mpmath.mpf, 1, 1)


def _filled(x: Bounds, values: Any = None) -> Bounds:
    if x.dtype.kind != "float" or (values is None and x.precise is not None):
        return x
    return replace(x, precise=np.asarray(_numbers(x.nominal) if values is None else values, object))


def _of_op(spec: OpSpec, operands: Sequence[Bounds], attrs: Mapping[str, Any], result: Bounds) -> Bounds:
    """A scatter, and an op with a reference of the user's, keep their float64 values."""
    if result.dtype.kind != "float" or operands[0].dtype.kind != "float" or spec.reference in ("identity", "assign"):
        return _filled(result)
    if spec.shape == "reduce" and spec.combine:
        axes = reduced_axes(attrs.get("axis"), len(operands[0].shape))
        return _filled(result, np.reshape(np.sum(operands[0].precise, axes, initial=mpmath.mpf(0)), result.shape))
    values = np.array(_numbers(result.nominal), object)
    if spec.is_elementwise and (function := _OPS.get(spec.reference) or reference_of(spec).precise):
        arrays: list[Any] = np.broadcast_arrays(*(x.precise for x in operands))  # type: ignore[arg-type]
        finite = reduce(np.logical_and, (np.asarray(np.frompyfunc(mpmath.isfinite, 1, 1)(x), bool) for x in arrays))
        if spec.reference not in ("add", "subtract"):
            finite = finite & ~np.isnan(result.nominal) & reduce(np.logical_and, (x != 0 for x in arrays))
        with mpmath.workprec(PRECISION if spec.reference in _OPS else 320):
            exact = np.frompyfunc(function, len(arrays), 1)(*(x[finite] for x in arrays))
        values[finite] = [x if isinstance(x, mpmath.mpf) else mpmath.nan for x in exact]
    return _filled(result, values)


def _of_lines(a: sparse.Csr, axis: int | None, x: Bounds | None, result: Bounds) -> Bounds:
    """Of a CSR sum, or of a product with `x`."""
    if a.values.precise is None:
        return result
    lines, length = sparse.lines_of(a, axis)
    sums = np.full(length, mpmath.mpf(0), object)
    np.add.at(sums, lines, a.values.precise * (1 if x is None or x.precise is None else x.precise[a.indices]))
    return _filled(result, sums.reshape(result.shape))


class ExactInterpreter(Interpreter):
    def run(self, inputs: Sequence[Bounds]) -> None:
        with mpmath.workprec(PRECISION):
            super().run([_filled(x) for x in inputs])

    def node(self, node: Node, args: Sequence[Any]) -> Any:
        result, attrs = super().node(node, args), dict(node.attrs)
        if not isinstance(result, Bounds):
            return result
        if node.op == "astype":
            return _filled(
                result, args[0].low.astype(object) * mpmath.mpf(1) if args[0].precise is None else args[0].precise
            )
        if node.op in ("csr_sum", "csr_matvec"):
            return _of_lines(args[0], attrs.get("axis", 1), args[1] if args[1:] else None, result)
        return _filled(result) if node.op in NODE_NAMES else _of_op(self.ops[node.op], args, attrs, result)


def rounded_once(x: Bounds) -> Array:
    if x.dtype.kind != "float":
        return np.array(x.nominal)
    values = nearest(x.nominal, x.dtype)
    if x.precise is not None:
        with mpmath.workprec(PRECISION):
            exact = from_multiprecision(map(mpmath.mpf, x.precise.flat), x.dtype).rounded(x.dtype).reshape(x.shape)
        values = np.where((exact == 0) & (values == 0), values, exact)
    return np.array(values).astype(x.dtype.numpy)
