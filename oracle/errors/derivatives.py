"""The derivative rule of each kind of node: how its result follows small changes of its operands."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import DTYPES, FLOAT64, Array, Shape
from ...spec.op import OpSpec
from ...spec.primitives import PRIMITIVES
from ...spec.program import Node
from ...spec.shapes import GATHERS, SCATTERS, one_axis, reduced_axes
from ..intervals.bounds import Bounds
from ..intervals.sparse import Csr, lines_of
from ..references.slopes import SLOPES
from ..sets.groups import target_elements

_COPYING_NODES = ("where", "csr_make", "csr_copy", "csr_attribute", "csr_to_dense")
_COPYING_OPS = ("identity", "positive", "conj", "real", "assign")
_TINY = 2.0**-60
"""In float32, a product of two numbers below this may be subnormal."""

Operand = Bounds | Csr


class Link(NamedTuple):
    """The derivative of a result by one operand."""

    position: int
    push: Callable[[Array], Array]
    """From a change of the operand to that of the result. The latter may still need broadcasting."""
    pull: Callable[[Array], Array]
    """Its transpose. Where the operand was broadcast, so is what this gives."""


class Summation(NamedTuple):
    """How a node adds up terms."""

    terms: Array | int
    """How many each result has."""
    of: Callable[..., Array]
    """The node on other float operands, with every term added and none subtracted."""
    is_of_products: bool = False


@dataclass(frozen=True)
class Derivative:
    links: Sequence[Link]
    copies: bool = False
    """Each element of the result is one of an operand, so the node itself rounds nothing."""
    summation: Summation | None = None
    slopes: Sequence[Any] = ()
    """Of an elementwise op."""


class Application(NamedTuple):
    """One node on the true values of its operands."""

    node: Node
    spec: OpSpec | None
    operands: Sequence[Operand]
    result: Array
    rerun: Callable[[Sequence[Operand]], Array]
    """The node on other operands."""

    def values(self, position: int) -> Array:
        return elements(self.operands[position]).low


def elements(x: Operand) -> Bounds:
    return x.values if isinstance(x, Csr) else x


def quantizes(node: Node) -> bool:
    """A conversion to a storage format is a step function: no kernel may skip it, so it is no rounding error."""
    return node.op == "astype" and bool(node.result_dtype) and DTYPES[node.result_dtype].is_storage


def derivative(applied: Application, positions: Sequence[int]) -> Derivative | None:
    """None for a step function, or a user's op. The links by the float operands at `positions` are among its own."""
    node, spec = applied.node, applied.spec
    if spec is None:
        if node.op == "astype":
            is_copy = applied.values(0).dtype.kind == "f" and not quantizes(node)
            return Derivative([Link(0, _same, _same)], copies=True) if is_copy else None
        if PRIMITIVES[node.op].moves or node.op in _COPYING_NODES:
            return _of_copy(applied, positions)
        return _OF_SPARSE[node.op](applied) if node.op in _OF_SPARSE else None
    if spec.is_builtin and (spec.reference in _COPYING_OPS or spec.shape in GATHERS or spec.combine == "last"):
        return _of_copy(applied, positions)
    if spec.is_elementwise:
        return _of_elementwise(applied, spec)
    if spec.shape in SCATTERS:
        return _of_scatter(applied, spec)
    if spec.shape == "matmul":
        return _of_matmul(applied)
    if spec.shape == "scan":
        return _of_scan(applied) if spec.combine == "plus" else None
    return _of_reduction(applied, spec) if spec.combine else None


def _same(x: Array) -> Array:
    return x


def _like(x: Any, other: Array) -> Array:
    return np.asarray(x, other.dtype)


class _Factor:
    """An array in the precision of whatever it multiplies, converted once, since the noise test works in float32."""

    def __init__(self, values: Any) -> None:
        self._values, self._converted = np.asarray(values), {}

    def beside(self, x: Array) -> Array:
        if x.dtype not in self._converted:
            self._converted[x.dtype] = _like(self._values, x)
        return self._converted[x.dtype]

    def times(self, x: Array) -> Array:
        return x if self._values.ndim == 0 and self._values == 1 else x * self.beside(x)


def _of_elementwise(applied: Application, spec: OpSpec) -> Derivative | None:
    if not (rule := SLOPES.get(spec.reference)):  # type: ignore[arg-type]
        return None
    slopes = rule.of(applied.result, *map(applied.values, range(len(applied.operands))))
    factors = map(_Factor, slopes)
    return Derivative([Link(at, factor.times, factor.times) for at, factor in enumerate(factors)], slopes=slopes)


def _picking(position: int, shape: Shape, numbers: Array) -> Link:
    """`numbers` says which of the operand's elements each result is, from 1; 0 is none of them."""

    def push(change: Array) -> Array:
        listed = np.zeros(prod(shape) + 1, change.dtype)
        listed[1:].reshape(shape)[...] = change
        return listed.take(numbers)

    def pull(weights: Array) -> Array:
        return np.bincount(numbers.ravel(), weights.ravel(), prod(shape) + 1)[1:].reshape(shape)

    return Link(position, push, pull)


def _numbered(shape: Shape) -> Array:
    return np.arange(1, prod(shape) + 1).reshape(shape)


def _of_copy(applied: Application, positions: Sequence[int]) -> Derivative:
    """Running the node on the numbers of an operand's elements shows where each goes."""

    def stand_in(x: Operand, is_followed: bool) -> Operand:
        if (own := elements(x)).dtype.kind != "float":
            return x
        numbers = Bounds.of(_numbered(own.shape) * 1.0 if is_followed else np.zeros(own.shape), FLOAT64)
        return replace(x, values=numbers) if isinstance(x, Csr) else numbers

    links = []
    for position in positions:
        numbers = applied.rerun([stand_in(x, at == position) for at, x in enumerate(applied.operands)])
        links.append(_picking(position, applied.values(position).shape, numbers.astype(np.intp)))
    return Derivative(links, copies=True)


def _nonzero(x: Array) -> Array:
    return np.where(x == 0, 1, x)


def _of_others(x: Array, product: Array, zeros: Array) -> Array:
    """The product of the factors besides `x`, from that of all which are not zero, and how many are."""
    return np.where(zeros > (x == 0), 0, product / _nonzero(x))


def _of_reduction(applied: Application, spec: OpSpec) -> Derivative:
    x, result, attrs = applied.values(0), applied.result, dict(applied.node.attrs)
    axes = reduced_axes(attrs.get("axis"), x.ndim)
    kept, count = [1 if axis in axes else n for axis, n in enumerate(x.shape)], prod(x.shape[axis] for axis in axes)
    if spec.combine in ("larger", "smaller"):
        winners = np.where(x == result.reshape(kept), _numbered(x.shape), 0).max(axes, initial=0)
        return Derivative([_picking(0, x.shape, winners.reshape(result.shape))], copies=True)
    if spec.combine == "variance":
        slope = 2 * (x - x.mean(axes, keepdims=True)) / (count - attrs.get("correction", 0))
    elif spec.combine == "times":
        slope = _of_others(x, _nonzero(x).prod(axes, keepdims=True), np.sum(x == 0, axes, keepdims=True))
    else:
        slope = 1 / max(count, 1) if spec.combine == "mean" else 1
    factor = _Factor(slope)

    def push(change: Array) -> Array:
        return np.broadcast_to(factor.times(change), x.shape).sum(axes).reshape(result.shape)

    link = Link(0, push, lambda weights: np.broadcast_to(factor.times(weights.reshape(kept)), x.shape))
    return Derivative([link], summation=Summation(count, push) if spec.combine in ("plus", "mean") else None)


def _of_scan(applied: Application) -> Derivative:
    x, attrs = applied.values(0), dict(applied.node.attrs)
    axis, initial = one_axis(attrs.get("axis"), x.ndim), int(bool(attrs.get("include_initial")))

    def push(change: Array) -> Array:
        widths = [(initial * (each == axis), 0) for each in range(x.ndim)]
        return np.pad(np.broadcast_to(change, x.shape).cumsum(axis), widths)

    def pull(weights: Array) -> Array:
        return np.flip(np.flip(weights, axis).cumsum(axis), axis).take(np.arange(x.shape[axis]) + initial, axis)

    return Derivative([Link(0, push, pull)], summation=Summation(push(np.ones(())), push))


def _of_matmul(applied: Application) -> Derivative:
    x, y = applied.values(0), applied.values(1)
    left, right = np.atleast_2d(x), y if y.ndim > 1 else y[:, None]
    whole = (*np.broadcast_shapes(left.shape[:-2], right.shape[:-2]), left.shape[-2], right.shape[-1])
    first, second = _Factor(x), _Factor(y)

    def pull_left(weights: Array) -> Array:
        pulled = _pulled_through(weights.reshape(whole), right.mT)
        return pulled if x.ndim > 1 else pulled[..., 0, :]

    def pull_right(weights: Array) -> Array:
        pulled = _pulled_through(weights.reshape(whole).mT, left).mT
        return pulled if y.ndim > 1 else pulled[..., 0]

    links = [
        Link(0, lambda change: _product(np.broadcast_to(change, x.shape), second.beside(change)), pull_left),
        Link(1, lambda change: _product(first.beside(change), np.broadcast_to(change, y.shape)), pull_right),
    ]
    return Derivative(links, summation=Summation(x.shape[-1], np.matmul, is_of_products=True))


def _pulled_through(weights: Array, factor: Array) -> Array:
    """A NaN or an infinity counts only where it has weight. In a plain product it would wipe out the other terms."""
    is_finite = np.isfinite(factor)
    if is_finite.all():
        return weights @ factor
    return np.where((weights != 0) @ ~is_finite, np.inf, weights @ np.where(is_finite, factor, 0))


def _product(x: Array, y: Array) -> Array:
    """In float64 where float32 would meet subnormals, as under a mask. Those make it fifty times as slow."""
    if x.dtype == np.float32 and any(np.any((np.abs(each) < _TINY) & (each != 0)) for each in (x, y)):
        return np.asarray(x.astype(np.float64) @ y.astype(np.float64), np.float32)
    return x @ y


def _added_at(targets: Array, terms: Array, shape: Shape) -> Array:
    return _like(np.bincount(targets, terms.ravel(), prod(shape)).reshape(shape), terms)


def _adding(position: int, x: Array, sources: Array, slopes: Any, targets: Array, shape: Shape) -> Link:
    """Each term is the element `sources` of `x` times its slope, and is added to the result's element `targets`."""

    def push(change: Array) -> Array:
        return _added_at(targets, np.broadcast_to(change, x.shape).ravel()[sources] * _like(slopes, change), shape)

    def pull(weights: Array) -> Array:
        of_terms = weights.ravel()[targets]
        return _added_at(sources, np.where(of_terms == 0, 0, of_terms * slopes), x.shape)  # A slope may be NaN.

    return Link(position, push, pull)


def _of_scatter(applied: Application, spec: OpSpec) -> Derivative | None:
    ref, indices, updates = map(applied.values, range(3))
    result, targets = applied.result, target_elements(spec.shape, ref.shape, indices, 0)
    met, summation = result.ravel()[targets], None
    if spec.combine in ("plus", "minus"):
        of_ref, of_updates = 1, 1 if spec.combine == "plus" else -1
        counts = 1 + _added_at(targets, np.ones(targets.size), ref.shape)
        summation = Summation(counts, lambda old, new: old + _added_at(targets, new, ref.shape))
    elif spec.combine == "times":
        product, zeros = _nonzero(ref).flatten(), (ref == 0) + _added_at(targets, 1.0 * (updates == 0), ref.shape)
        np.multiply.at(product, targets, _nonzero(updates).ravel())
        of_ref = _of_others(ref, product.reshape(ref.shape), zeros)
        of_updates = _of_others(updates.ravel(), product[targets], zeros.ravel()[targets])
    elif spec.combine == "over":
        of_ref, of_updates = np.ones(ref.shape), -met / updates.ravel()
        np.divide.at(of_ref.reshape(-1), targets, updates.ravel())
    elif spec.combine in ("larger", "smaller"):
        of_ref, of_updates = result == ref, (met == updates.ravel()) & (met != ref.ravel()[targets])
    else:
        return None
    factor, by_update = _Factor(of_ref), _adding(2, updates, np.arange(targets.size), of_updates, targets, ref.shape)
    return Derivative([Link(0, factor.times, factor.times), by_update], summation=summation)


def _of_csr_sum(applied: Application) -> Derivative:
    (a,), shape, values = applied.operands, applied.result.shape, applied.values(0)
    assert isinstance(a, Csr)
    lines, _ = lines_of(a, dict(applied.node.attrs)["axis"])
    link = _adding(0, values, np.arange(values.size), 1, lines, shape)
    return Derivative([link], summation=Summation(link.push(np.ones(())), link.push))


def _of_csr_matvec(applied: Application) -> Derivative:
    a, shape, values, x = applied.operands[0], applied.result.shape, applied.values(0), applied.values(1)
    assert isinstance(a, Csr)
    rows, columns = lines_of(a, 1)[0], a.indices.astype(np.intp)
    links = [
        _adding(0, values, np.arange(values.size), x[columns], rows, shape),
        _adding(1, x, columns, values, rows, shape),
    ]
    counts = _added_at(rows, np.ones(rows.size), shape)
    summation = Summation(counts, lambda entries, vector: _added_at(rows, entries * vector[columns], shape), True)
    return Derivative(links, summation=summation)


def _of_csr_from_dense(applied: Application) -> Derivative:
    x = applied.values(0)
    return Derivative([_picking(0, x.shape, np.flatnonzero(x) + 1)], copies=True)


_OF_SPARSE = {"csr_sum": _of_csr_sum, "csr_matvec": _of_csr_matvec, "csr_from_dense": _of_csr_from_dense}
