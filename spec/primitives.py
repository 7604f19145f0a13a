"""The primitives: the nodes that are not ops with a spec. docs/programs.md says what each computes.

The oracle's interval rules are in a table with the same keys, in oracle/intervals/interpreter.py.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from .dtypes import DTYPES, Shape
from .errors import UsageError
from .shapes import one_axis, result_shape

SUMMARIES = ("scalar_summary", "image_summary", "tensor_summary", "histogram_summary")
COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")


class Static(NamedTuple):
    """What is known of a value without running the program."""

    shape: Shape
    """Of a CSR value, that of its dense form."""
    value: Any = None
    """Of a whole number, a condition or a tuple of whole numbers, where it is known."""
    entries: int | None = None
    """Of a CSR value, where their number is known."""


Attrs = Mapping[str, Any]
Inference = Callable[[Sequence[Static], Attrs], Sequence[Static]]
"""Gives an item for each result, or none if their shapes depend on data. Raises UsageError if shapes do not fit."""


@dataclass(frozen=True)
class Primitive:
    infer: Inference
    moves: bool = False
    """Its results hold only elements of its first argument, or for `concat` of them all; and any padding."""
    may_view: bool = False
    """In Python it can give a view or the same array, so a kernel's output may be one too."""
    pointwise: bool = False
    """Each element of its result depends only on the elements at the same place."""
    sums: bool = False
    """It adds up terms, in an order that the backend chooses."""
    is_claimed: bool = False
    """A backend gets it only if it claims it, as it does an op, so `Signature.uses` names it."""


def _nothing(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    return ()


def _same(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    return args[:1]


def _constant(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    return [Static((), attrs["value"] if isinstance(attrs["value"], int) else None)]


def _size(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape = args[0].shape
    return [Static((), shape[one_axis(attrs["axis"], len(shape))])]


def _numbers(args: Sequence[Static], role: str) -> list[int] | None:
    """None unless all are known."""
    for x in args:
        if prod(x.shape) != 1:
            raise UsageError(f"{role} is one number, not an array of shape {x.shape}")
    numbers = [x.value for x in args]
    return numbers if all(isinstance(number, int) for number in numbers) else None


def _arange(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    length = _numbers(args, "a length")
    return () if length is None else [Static((max(length[0], 0),))]


def _astype(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    x, to = args[0], DTYPES[attrs["to"]]
    is_kept = isinstance(x.value, int) and to.is_integer
    return [Static(x.shape, int(x.value) if is_kept else None)]


def broadcasting(on_numbers: Callable[..., Any] | None = None) -> Inference:
    """The inference of an elementwise node. `on_numbers` gives its value from known ones."""

    def infer(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
        shape = result_shape("broadcast", [x.shape for x in args], attrs)
        if shape or not on_numbers or any(x.value is None for x in args):
            return [Static(shape)]
        return [Static(shape, on_numbers(*(x.value for x in args)))]

    return infer


def _replaced(shape: Shape, axis: int, lengths: Shape) -> Static:
    return Static((*shape[:axis], *lengths, *shape[axis + 1 :]))


def _slice(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape = args[0].shape
    axis = one_axis(attrs["axis"], len(shape))
    if (ends := _numbers(args[1:], "an end of a slice")) is None:
        return ()
    return [_replaced(shape, axis, (len(range(shape[axis])[ends[0] : ends[1] : attrs["step"]]),))]


def _split(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape, parts = args[0].shape, attrs["parts"]
    axis = one_axis(attrs["axis"], len(shape))
    if shape[axis] % parts:
        raise UsageError(f"a length of {shape[axis]} does not divide into {parts} equal parts")
    return [_replaced(shape, axis, (shape[axis] // parts,))] * parts


def _take(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape, indices = args[0].shape, args[1]
    axis = one_axis(attrs["axis"], len(shape))
    is_outside = isinstance(indices.value, int) and not 0 <= indices.value < shape[axis]
    if is_outside or (not shape[axis] and prod(indices.shape)):
        raise UsageError(f"an index is negative or out of range for length {shape[axis]}")
    return [_replaced(shape, axis, indices.shape)]


def _expand_dims(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape = args[0].shape
    axis = one_axis(attrs["axis"], len(shape) + 1)
    return [Static((*shape[:axis], 1, *shape[axis:]))]


def _reshape(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape, batch = args[0].shape, attrs["batch"]
    if (lengths := _numbers(args[1 if batch is None else 2 :], "a length")) is None:
        return ()
    if batch is not None:
        like = args[1].shape
        lengths = [*like[: len(like) - batch], *lengths]
    if min(lengths, default=0) < -1 or lengths.count(-1) > 1:
        raise UsageError(f"{lengths} is not a shape")
    count, given = prod(shape), abs(prod(lengths))
    fits = given and count % given == 0 if -1 in lengths else given == count
    if not fits:
        raise UsageError(f"cannot reshape an array of shape {shape} into {tuple(lengths)}")
    return [Static(tuple(count // given if length == -1 else length for length in lengths))]


def _transpose(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape, axes = args[0].shape, attrs["axes"]
    if not axes:
        return [Static(shape[::-1])]
    if (kept := len(shape) - len(axes)) < 0:
        raise UsageError(f"an array of shape {shape} has fewer than {len(axes)} axes")
    return [Static((*shape[:kept], *(shape[kept + axis] for axis in axes)))]


def _concat(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    first = args[0].shape
    axis = one_axis(attrs["axis"], len(first))
    across = _replaced(first, axis, ())
    if any(len(x.shape) != len(first) or _replaced(x.shape, axis, ()) != across for x in args):
        raise UsageError(f"shapes {[x.shape for x in args]} differ in more than axis {attrs['axis']}")
    joined = _replaced(first, axis, (sum(x.shape[axis] for x in args),))
    if all(isinstance(x.value, tuple) for x in args):
        return [Static(joined.shape, tuple(item for x in args for item in x.value))]
    return [joined]


def _pad(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape = args[0].shape
    axis = one_axis(attrs["axis"], len(shape))
    _numbers(args[1:2], "the value to pad with")
    if (widths := _numbers(args[2:], "a width")) is None:
        return ()
    if min(widths) < 0:
        raise UsageError(f"the padding {tuple(widths)} is negative")
    return [_replaced(shape, axis, (shape[axis] + sum(widths),))]


def window_count(length: int, size: int, step: int, dilation: int) -> int:
    """Raises UsageError unless one fits."""
    if size < 1:
        raise UsageError(f"a window has at least one element, not {size}")
    if (span := dilation * (size - 1) + 1) > length:
        raise UsageError(f"a window that spans {span} elements does not fit an axis of length {length}")
    return (length - span) // step + 1


def _windows(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape = args[0].shape
    axis = one_axis(attrs["axis"], len(shape))
    if (size := _numbers(args[1:], "a window's size")) is None:
        return ()
    count = window_count(shape[axis], size[0], attrs["step"], attrs["dilation"])
    return [Static((*_replaced(shape, axis, (count,)).shape, size[0]))]


def _expand_to(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    if (lengths := _numbers(args[1:], "a length")) is None:
        return ()
    shape, pairs = args[0].shape, zip(args[0].shape[::-1], lengths[::-1], strict=False)
    if len(shape) > len(lengths) or min(lengths, default=0) < 0 or any(own not in (1, n) for own, n in pairs):
        raise UsageError(f"an array of shape {shape} does not broadcast to {tuple(lengths)}")
    return [Static(tuple(lengths))]


def _take_along(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape, indices = args[0].shape, args[1].shape
    axis = one_axis(attrs["axis"], len(shape))
    if len(indices) != len(shape) or _replaced(indices, axis, ()) != _replaced(shape, axis, ()):
        raise UsageError(f"shapes {[shape, indices]} differ in more than axis {attrs['axis']}")
    if not shape[axis] and prod(indices):
        raise UsageError("an index is negative or out of range for length 0")
    return [Static(indices)]


def _sort(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    shape = args[0].shape
    axis = one_axis(attrs["axis"], len(shape))
    if (count := _numbers(args[1:], "a count")) is None:
        return ()
    if not 0 <= count[0] <= shape[axis]:
        raise UsageError(f"cannot choose {count[0]} elements along an axis of length {shape[axis]}")
    return [_replaced(shape, axis, (count[0],))] * 2


def _csr_make(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    indptr, indices, values, shape = args
    if len(indptr.shape) != 1 or len(indices.shape) != 1 or values.shape != indices.shape or shape.shape != (2,):
        raise UsageError("malformed CSR: its parts do not fit each other")
    if shape.value is None:
        return ()
    if min(shape.value) < 0 or indptr.shape[0] != shape.value[0] + 1:
        raise UsageError(f"malformed CSR: an indptr of length {indptr.shape[0]} does not fit the shape {shape.value}")
    return [Static(shape.value, entries=indices.shape[0])]


def _csr_attribute(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    a = args[0]
    if attrs["name"] == "shape":
        return [Static((2,), a.shape)]
    length = a.shape[0] + 1 if attrs["name"] == "indptr" else a.entries
    return () if length is None else [Static((length,))]


def _matrix(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    if len(shape := args[0].shape) != 2:
        raise UsageError(f"a CSR matrix has two axes, not the shape {shape}")
    return [Static(shape)]


def _csr_matvec(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    a, x = args
    if x.shape != a.shape[1:]:
        raise UsageError(f"a matrix of shape {a.shape} cannot multiply a vector of shape {x.shape}")
    return [Static(a.shape[:1])]


def _csr_sum(args: Sequence[Static], attrs: Attrs) -> Sequence[Static]:
    return [Static(result_shape("reduce", [args[0].shape], attrs))]


PRIMITIVES: Mapping[str, Primitive] = {
    "constant": Primitive(_constant, pointwise=True),
    "table": Primitive(lambda _, attrs: [Static(attrs["shape"])]),
    "size": Primitive(_size),
    "arange": Primitive(_arange),
    "astype": Primitive(_astype, pointwise=True),
    "less": Primitive(broadcasting(operator.lt), pointwise=True),
    "less_equal": Primitive(broadcasting(operator.le), pointwise=True),
    "greater": Primitive(broadcasting(operator.gt), pointwise=True),
    "greater_equal": Primitive(broadcasting(operator.ge), pointwise=True),
    "equal": Primitive(broadcasting(operator.eq), pointwise=True),
    "not_equal": Primitive(broadcasting(operator.ne), pointwise=True),
    "logical_and": Primitive(broadcasting(operator.and_), pointwise=True),
    "logical_or": Primitive(broadcasting(operator.or_), pointwise=True),
    "logical_not": Primitive(broadcasting(operator.not_), pointwise=True),
    "where": Primitive(broadcasting(lambda condition, x, y: x if condition else y), pointwise=True),
    "ratio": Primitive(broadcasting()),
    "slice": Primitive(_slice, moves=True, may_view=True),
    "split_evenly": Primitive(_split, moves=True, may_view=True),
    "take": Primitive(_take, moves=True, may_view=True),
    "expand_dims": Primitive(_expand_dims, moves=True, may_view=True),
    "reshape": Primitive(_reshape, moves=True, may_view=True),
    "transpose": Primitive(_transpose, moves=True, may_view=True),
    "concat": Primitive(_concat, moves=True),
    "pad_axis": Primitive(_pad, moves=True, is_claimed=True),
    "window_view": Primitive(_windows, moves=True, may_view=True, is_claimed=True),
    "expand_to": Primitive(_expand_to, moves=True, may_view=True, is_claimed=True),
    "take_along": Primitive(_take_along, moves=True, is_claimed=True),
    "sort_axis": Primitive(_sort, is_claimed=True),
    "carry": Primitive(_same, moves=True, may_view=True),
    "while": Primitive(_nothing),
    "if": Primitive(_nothing),
    "csr_make": Primitive(_csr_make),
    "csr_copy": Primitive(_same),
    "csr_attribute": Primitive(_csr_attribute, may_view=True),
    "csr_to_dense": Primitive(_matrix),
    "csr_from_dense": Primitive(_matrix),
    "csr_matvec": Primitive(_csr_matvec, sums=True),
    "csr_sum": Primitive(_csr_sum, sums=True),
    **dict.fromkeys(SUMMARIES, Primitive(_nothing)),
}
CLAIMED_PRIMITIVES = tuple(name for name, primitive in PRIMITIVES.items() if primitive.is_claimed)
