"""The rules for NumPy's products of arrays, each as matmuls."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .numpy_arrays import RULES, broadcast_shape, cast, computed_in, emit, name, require_equal, rule, sample, tensor
from .numpy_moves import arange, broadcast_to, moveaxis, reshape, transpose
from .traced import Untraceable


def matmul(x: Any, y: Any, dtype: Any = None) -> Any:
    dtype = dtype or np.matmul(sample(x), sample(y)).dtype
    require_equal(x.shape[-1], y.shape[-min(y.ndim, 2)])
    shape = (*broadcast_shape(x.shape[:-2], y.shape[:-2]), *x.shape[-2:-1], *(y.shape[-1:] if y.ndim > 1 else ()))
    held = np.int64 if dtype.kind == "b" else computed_in(dtype)
    return cast(emit(f"{name(cast(x, held))} @ {name(cast(y, held))}", shape, held), dtype)


@rule(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = tensor(a), tensor(b)
    left, right = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    shared = dict(zip(normalize_axis_tuple(right, y.ndim), normalize_axis_tuple(left, x.ndim), strict=True))
    for of_y, of_x in shared.items():
        require_equal(x.shape[of_x], y.shape[of_y])
    first, second = list(range(x.ndim)), [shared.get(at, x.ndim + at) for at in range(y.ndim)]
    kept = [label for label in first + second if label not in shared.values()]
    return _contracted([(x, first), (y, second)], kept, np.dot(sample(x).ravel(), sample(y).ravel()).dtype)


@rule(np.dot)
def _dot(a: Any, b: Any) -> Any:
    x, y = tensor(a), tensor(b)
    return _tensordot(x, y, (-1, -min(y.ndim, 2))) if x.ndim and y.ndim else x * y


@rule(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    if not isinstance(subscripts, str):
        raise Untraceable("its subscripts must be a string")
    arrays = [tensor(each) for each in operands]
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")

    def labels(text: str, rank: int) -> list[Any]:
        """The axes of `...` are numbered from the end."""
        before, dots, after = text.partition("...")
        return [*before, *range(len(before + after) - rank if dots else 0, 0), *after]

    terms = [(x, labels(text, x.ndim)) for x, text in zip(arrays, inputs.split(","), strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(each for each in inputs if each.isalpha() and inputs.count(each) == 1))
    batch = {label for _, own in terms for label in own if isinstance(label, int)}
    dtype = np.dtype(dtype or np.result_type(*(x.dtype for x in arrays)))
    return _contracted(terms, labels(output, len(output.replace("...", "")) + len(batch)), dtype)


def _contracted(terms: list[tuple[Any, list[Any]]], output: list[Any], dtype: Any) -> Any:
    """From left to right, each pair as one matmul. A term is an array with a label for each axis."""
    sizes: dict[Any, Any] = {}
    for x, labels in terms:
        for label, n in zip(labels, x.shape, strict=True):
            (sizes[label],) = broadcast_shape([sizes.get(label, n)], [n])

    def arranged(x: Any, labels: list[Any], *groups: list[Any]) -> Any:
        """With one axis for each group, and summed over the labels that are in none."""
        x = broadcast_to(cast(x, dtype), [sizes[label] for label in labels])
        if len(set(labels)) < len(labels):
            x, labels = _diagonals(x, labels)
        order = [label for group in groups for label in group]
        if gone := tuple(at for at, label in enumerate(labels) if label not in order):
            x, labels = np.sum(x, gone, dtype), [label for label in labels if label in order]
        x = transpose(x, [labels.index(label) for label in order])
        return reshape(x, [math.prod(sizes[label] for label in group) for group in groups])

    (x, held), *rest = terms
    for at, (y, labels) in enumerate(rest, 1):
        needed = {*output, *(label for _, later in rest[at:] for label in later)}
        both = [label for label in dict.fromkeys(held) if label in labels]
        batch, inner = [each for each in both if each in needed], [each for each in both if each not in needed]
        rows, columns = ([n for n in dict.fromkeys(own) if n in needed and n not in both] for own in (held, labels))
        outer = [[label] for label in batch]
        x, y = arranged(x, held, *outer, rows, inner), arranged(y, labels, *outer, inner, columns)
        held = batch + rows + columns
        x = reshape(matmul(x, y, dtype) if inner else x * y, [sizes[label] for label in held])
    return arranged(x, held, *([label] for label in output))


def _diagonals(x: Any, labels: list[Any]) -> tuple[Any, list[Any]]:
    distinct = list(dict.fromkeys(labels))
    places = (arange(n)[(..., *[None] * distinct[::-1].index(each))] for each, n in zip(labels, x.shape, strict=True))
    return x[tuple(places)], distinct


@rule(np.diagonal, view=True)
def _diagonal(a: Any, *, axis1: int = 0, axis2: int = 1) -> Any:
    places = arange(min(a.shape[axis1], a.shape[axis2]))
    return moveaxis(a, (axis1, axis2), (-2, -1))[..., places, places]


RULES |= {
    np.outer: lambda a, b: reshape(a, -1)[:, None] * reshape(b, -1),
    np.inner: lambda a, b: _tensordot(a, b, (-1, -1)),
    np.trace: lambda a: np.sum(_diagonal(a), -1),
}
