"""What a formula can call besides the ops that have a spec."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any

from ..dtypes import BOOL, INDEX_DTYPES, INT64
from ..errors import UsageError, unknown
from ..primitives import PRIMITIVES, SUMMARIES
from ..program import CSR_PARTS
from . import formats, movement, ordering
from .builder import Builder, Value, WrongDtype, common_dims, is_number, what
from .formats import astype
from .movement import fixed_axis


def truth(build: Builder, item: Any) -> Value:
    if not isinstance(item, bool) and not (isinstance(item, Value) and item.dtype is BOOL):
        raise UsageError(f"expected a condition, such as x > 0, not {what(item)}")
    return build.convert(item, BOOL)


def where(build: Builder, condition: Any, x: Any, y: Any) -> Value:
    args = [truth(build, condition), *build.together([x, y])]
    return build.emit("where", args, args[1].dtype, dims=common_dims(args))


def arange(build: Builder, length: Any) -> Value:
    return build.emit("arange", [build.whole(length)], INT64)


def full_like(build: Builder, x: Any, value: Any, dtype: Any = None) -> Value:
    """A `where` spreads the value over the shape of `x`, which arithmetic would not do past a NaN or an infinity."""
    x = build.typed(x, "tensor")
    if not is_number(value):
        raise UsageError(f"full_like fills a tensor with a number, not {what(value)}")
    filler = build.convert(value, x.dtype) if dtype is None else astype(build, value, dtype)
    mask = build.emit("equal", [x, x], x.dtype, gives=BOOL)
    never = build.emit("logical_and", [mask, truth(build, False)], BOOL)  # Certain, even if `x` is not.
    declared = x.declared if dtype is None else filler.dtype
    return build.emit("where", [never, filler, filler], filler.dtype, dims=x.dims, declared=declared)


def zeros_like(build: Builder, x: Any, dtype: Any = None) -> Value:
    return full_like(build, x, 0, dtype)


def ones_like(build: Builder, x: Any, dtype: Any = None) -> Value:
    return full_like(build, x, 1, dtype)


def detach(build: Builder, x: Any) -> Value:
    return build.detach(build.typed(x, "tensor"))


def csr_make(build: Builder, indptr: Any, indices: Any, values: Any, shape: Any) -> Value:
    args = [*(build.typed(part, "tensor") for part in (indptr, indices, values)), build.typed(shape, "tuple")]
    if indptr.dtype not in INDEX_DTYPES or indices.dtype is not indptr.dtype or shape.dtype is not INT64:
        raise WrongDtype("indptr and indices are both int32 or both int64, and the shape is a tuple of int64")
    return build.emit("csr_make", args, values.dtype, form="csr", index=indices.dtype)


def csr_copy(build: Builder, a: Any) -> Value:
    return build.emit("csr_copy", [build.typed(a, "csr")], a.dtype, form="csr", index=a.index)


def csr_attribute(build: Builder, a: Value, name: str) -> Value:
    if name not in CSR_PARTS:
        raise UsageError(unknown("attribute", name, CSR_PARTS))
    gives = {"values": a.dtype, "shape": INT64}.get(name, a.index)
    return build.emit(
        "csr_attribute", [a], a.dtype, {"name": name}, gives, form="tuple" if name == "shape" else "tensor"
    )


def csr_to_dense(build: Builder, a: Any) -> Value:
    return build.emit("csr_to_dense", [build.typed(a, "csr")], a.dtype)


def csr_from_dense(build: Builder, x: Any) -> Value:
    return build.emit("csr_from_dense", [build.typed(x, "tensor")], x.dtype, form="csr")


def csr_matvec(build: Builder, a: Any, x: Any) -> Value:
    args = [build.typed(a, "csr"), build.typed(x, "tensor")]
    if a.dtype is not x.dtype or a.dtype is BOOL:
        raise WrongDtype(f"csr_matvec takes numbers of one dtype, not {a.dtype} and {x.dtype}")
    return build.emit("csr_matvec", args, a.dtype)


def csr_sum(build: Builder, a: Any, axis: Any = None) -> Value:
    if axis is not None and not -2 <= fixed_axis(axis) < 2:
        raise UsageError(f"a CSR matrix has no axis {axis}")
    if build.typed(a, "csr").dtype is BOOL:
        raise WrongDtype("csr_sum does not take bool")
    return build.emit("csr_sum", [a], a.dtype, {"axis": axis and axis % 2})


def _summary(op: str, build: Builder, tag: Any, x: Any, step: Any) -> None:
    if not isinstance(tag, str):
        raise UsageError(f'a summary takes a tag, a tensor and a step, as in {op}("loss", x, step)')
    build.write(op, [build.typed(x, "tensor"), build.whole(step)], x.dtype, {"tag": tag}, Value("", x.dtype))


def as_tuple(build: Builder, items: Any) -> tuple[Any, ...]:
    """For an attribute that is one axis or several."""
    return items if isinstance(items, tuple) else (items,)


def length_of(build: Builder, items: Any) -> int | Value:
    return len(items) if isinstance(items, tuple) else movement.size(build, items, 0)


_NAMED = (arange, where, full_like, zeros_like, ones_like, detach, as_tuple)
_SPARSE = (csr_make, csr_copy, csr_to_dense, csr_from_dense, csr_matvec, csr_sum)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (*_NAMED, *_SPARSE)},
    **{op: partial(_summary, op) for op in SUMMARIES},
    **formats.FUNCTIONS,
    **movement.FUNCTIONS,
    **ordering.FUNCTIONS,
    "len": length_of,
}
USES: dict[str, tuple[str, ...]] = {**formats.USES, **movement.USES, **ordering.USES}
"""By function, the ops and the claimed primitives that its nodes may be."""
NEED_ROOM = ("windows", "top_k", *formats.NEED_ROOM)
"""The functions that take a long axis where they refuse a short one."""


def is_function(name: str, users_ops: Container[str]) -> bool:
    """A user's op takes the place of a function, unless that is the name of a node too. A built-in op does not."""
    return name in FUNCTIONS and (name in PRIMITIVES or name not in users_ops)
