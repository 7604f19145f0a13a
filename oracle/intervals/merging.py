"""A backward kernel may take a sum of sums as one long sum, in any order.

A convolution's gradients are derived as a matrix product for each image, then a sum over the batch or the windows, and
a pool's as a scatter for each axis. Each of those steps may be exact where the long sum is not.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.program import Node, Program
from ...spec.shapes import reduced_axes
from .bounds import Bounds
from .rounding import Rounding
from .terms import Terms, accumulator_for, is_exact, unit_of

_SCATTER = "scatter_non_aliasing_add"
_TERMS_AT = {"sum": 0, _SCATTER: 2}


class LongSum(NamedTuple):
    size: Array
    """For each element, the sum of its terms' sizes. It reaches the next step as a `magnitude`."""
    terms: int
    """The most in any."""
    grain: int
    """The exponent of the lowest set bit in any."""
    accumulator: DType
    """That of the innermost sum."""
    is_merged: bool = False
    """It spans several nodes."""

    def reach(self, result: Bounds, rounding: Rounding) -> Array:
        size, accumulator = np.reshape(self.size, result.shape), self.accumulator
        total = np.maximum(np.abs(result.low), np.abs(result.high))
        is_free = is_exact(total, size, np.asarray(self.grain), accumulator, rounding)
        return np.where(is_free, 0, self.terms * unit_of(accumulator, result.dtype) * size)


@lru_cache(maxsize=256)
def _inner_sums(text: str) -> Mapping[str, str]:
    """For each sum of the elements of a matrix product or of another sum: the name of that."""
    origins, found = dict[str, str](), dict[str, str]()
    for node in Program.parse(text).nodes:
        if node.op in _TERMS_AT and (inner := origins.get(node.args[_TERMS_AT[node.op]])):
            found[node.result] = inner
        if node.op == "matmul" or node.op in _TERMS_AT:
            origins[node.result] = node.result
        elif node.op in ("reshape", "transpose") and node.args[0] in origins:
            origins[node.result] = origins[node.args[0]]
    return found


class MergedSums:
    def __init__(self, program: Program) -> None:
        self._inner = _inner_sums(program.text) if program.upstream else {}
        self._found: dict[str, LongSum] = {}

    def ending_at(self, node: Node, args: Sequence[Bounds], rounding: Rounding) -> LongSum | None:
        if inner := self._found.get(self._inner.get(node.result, "")):
            found = _added(node, args, inner._replace(size=args[_TERMS_AT[node.op]].size_bound, is_merged=True))
        elif node.result in self._inner.values():
            found = _innermost(node, args, rounding)
        else:
            return None
        if found:
            self._found[node.result] = found._replace(size=np.zeros(()))
        return found


def _innermost(node: Node, args: Sequence[Bounds], rounding: Rounding) -> LongSum | None:
    factors = [Terms.of(x) for x in (args if node.op == "matmul" else [args[_TERMS_AT[node.op]]])]
    grain, dtype = sum(int(x.grains().min()) for x in factors if x.middle.size), args[0].dtype
    accumulator = rounding.narrowest(dtype) if node.op == _SCATTER else accumulator_for(dtype, rounding)
    sizes = [x.size.astype(np.float64) for x in factors]
    if node.op == "matmul":
        return LongSum(np.asarray(sizes[0] @ sizes[1]), args[0].shape[-1], grain, accumulator)
    return _added(node, args, LongSum(sizes[0], 1, grain, accumulator))


def _added(node: Node, args: Sequence[Bounds], parts: LongSum) -> LongSum | None:
    """What the node makes of terms that are each a long sum."""
    sizes = np.asarray(parts.size, np.float64)
    if node.op == "sum":
        size = np.asarray(sizes.sum(reduced_axes(dict(node.attrs).get("axis"), sizes.ndim)))
        return parts._replace(size=size, terms=parts.terms * sizes.size // max(size.size, 1))
    if len(args[0].shape) != 1 or args[0].size_bound.any():  # The reverse pass scatters to a vector of zeros.
        return None
    places = args[1].certain("an index").ravel()
    most = int(np.bincount(places).max(initial=0))
    return parts._replace(size=np.bincount(places, sizes.ravel(), args[0].shape[0]), terms=parts.terms * most)
