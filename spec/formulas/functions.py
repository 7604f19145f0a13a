"""What a formula can call besides the ops that have a spec."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from ..dtypes import BOOL, INDEX_DTYPES, INT64, DType, parse_dtype
from ..errors import UsageError, unknown
from ..primitives import SUMMARIES
from ..program import CSR_PARTS
from .builder import MAX_NODES, Builder, Value, WrongDtype, common_dims, is_number, what

_UNBOUNDED = 2**62


def _axis(axis: Any) -> int:
    if type(axis) is not int:
        raise UsageError(f"an axis is a fixed whole number, not {what(axis)}")
    return axis


def _listed(items: Sequence[Any]) -> Sequence[Any]:
    """f(a, b) and f((a, b)) mean the same."""
    return items[0] if len(items) == 1 and isinstance(items[0], tuple) else items


def truth(build: Builder, item: Any) -> Value:
    if not isinstance(item, bool) and not (isinstance(item, Value) and item.dtype is BOOL):
        raise UsageError(f"expected a condition, such as x > 0, not {what(item)}")
    return build.convert(item, BOOL)


def astype(build: Builder, x: Any, dtype: Any) -> Value:
    dtype = parse_dtype(dtype) if isinstance(dtype, str) else dtype
    if not isinstance(dtype, DType) or dtype.kind == "complex" or dtype.is_float8:
        raise UsageError(f"astype takes a real dtype other than float8, such as float32 or x.dtype, not {what(dtype)}")
    if isinstance(x, Value) and x.dtype is dtype:
        return build.emit("astype", [x], dtype, {"to": dtype.name}, dims=x.dims, declared=dtype)
    return replace(build.convert(x, dtype), declared=dtype)


def where(build: Builder, condition: Any, x: Any, y: Any) -> Value:
    args = [truth(build, condition), *build.together([x, y])]
    return build.emit("where", args, args[1].dtype, dims=common_dims(args))


def size(build: Builder, x: Any, axis: Any) -> Value:
    if not isinstance(x, Value) or x.form in ("csr", "number"):
        raise UsageError(f"{what(x)} has no axes")
    return build.emit("size", [x], x.dtype, {"axis": _axis(axis)}, INT64, form="number", dims=())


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


def reshape(build: Builder, x: Any, *shape: Any, like: tuple[Value, int] | None = None) -> Value:
    x, lengths = build.typed(x, "tensor"), list(_listed(shape))
    args, batch = [x], None
    if lengths[:1] == [...]:
        if not like:
            raise UsageError("'...' in a shape needs an operand whose shape starts with '...'")
        args, batch, lengths = [x, like[0]], like[1], lengths[1:]
    return build.emit("reshape", [*args, *map(build.whole, lengths)], x.dtype, {"batch": batch})


def transpose(build: Builder, x: Any, *order: Any, axes: Any = None) -> Value:
    listed = [_axis(axis) for axis in _listed(order or [axes or ()])]
    permutation = tuple(axis + len(listed) * (axis < 0) for axis in listed)
    if sorted(permutation) != list(range(len(listed))):
        raise UsageError(f"{tuple(listed)} is not an order of the last {len(listed)} axes")
    return build.emit("transpose", [build.typed(x, "tensor")], x.dtype, {"axes": permutation or None})


def concat(build: Builder, parts: Any, axis: Any = 0) -> Value:
    if not isinstance(parts, tuple) or not parts:
        raise UsageError("concat takes a list of tensors, as in concat([x, y], axis=-1)")
    args = build.together([build.typed(part, "tensor") for part in parts])
    return build.emit("concat", args, args[0].dtype, {"axis": _axis(axis)})


def split(build: Builder, x: Any, parts: Any, axis: Any = -1) -> tuple[Value, ...]:
    if type(parts) is not int or not 2 <= parts <= MAX_NODES:
        raise UsageError(f"split takes a fixed number of equal parts, from 2 to {MAX_NODES:,}, not {what(parts)}")
    x = build.typed(x, "tensor")
    return build.emit_several("split_evenly", [x], x.dtype, {"parts": parts, "axis": _axis(axis)}, [x.dtype] * parts)


def take(build: Builder, x: Any, indices: Any, axis: Any = 0) -> Value:
    x = build.typed(x, "tensor")
    if type(indices) is int and indices < 0:
        indices = build.emit("add", [size(build, x, axis), build.whole(indices)], INT64, form="number")
    if not isinstance(indices, Value) or indices.dtype not in INDEX_DTYPES:
        if isinstance(indices, Value) and indices.dtype is BOOL:
            raise UsageError("a mask cannot index; use where(mask, x, 0)")
        indices = build.whole(indices)
    return build.emit("take", [x, indices], x.dtype, {"axis": _axis(axis)})


def subscript(build: Builder, x: Any, key: Sequence[Any]) -> Value:
    """Each side of `...` is worked from the middle outwards, so that no step moves the axis of a later one."""
    x, middle = build.typed(x, "tensor"), key.index(...) if ... in key else len(key)
    if key.count(...) > 1 or sum(isinstance(item, Value) and item.dims != () for item in key) > 1:
        raise UsageError("an index has at most one '...' and one tensor of indices")
    steps = [(sum(other is not None for other in key[:at]), key[at]) for at in reversed(range(middle))]
    steps += [(-1 - sum(other is not None for other in key[at + 1 :]), key[at]) for at in range(middle + 1, len(key))]
    for axis, item in steps:
        if item is None:
            x = build.emit("expand_dims", [x], x.dtype, {"axis": axis})
        elif not isinstance(item, slice):
            x = take(build, x, item, axis)
        elif item != slice(None):
            if not (step := 1 if item.step is None else _axis(item.step)):
                raise UsageError("a slice's step cannot be 0")
            far = _UNBOUNDED if step > 0 else -_UNBOUNDED
            bounds = (
                build.whole(end if given is None else given) for given, end in ((item.start, -far), (item.stop, far))
            )
            x = build.emit("slice", [x, *bounds], x.dtype, {"axis": axis, "step": step})
    return x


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
    if axis is not None and not -2 <= _axis(axis) < 2:
        raise UsageError(f"a CSR matrix has no axis {axis}")
    if build.typed(a, "csr").dtype is BOOL:
        raise WrongDtype("csr_sum does not take bool")
    return build.emit("csr_sum", [a], a.dtype, {"axis": axis and axis % 2})


def _summary(op: str, build: Builder, tag: Any, x: Any, step: Any) -> None:
    if not isinstance(tag, str):
        raise UsageError(f'a summary takes a tag, a tensor and a step, as in {op}("loss", x, step)')
    build.write(op, [build.typed(x, "tensor"), build.whole(step)], x.dtype, {"tag": tag}, Value("", x.dtype))


_NAMED = (arange, astype, where, reshape, transpose, concat, split, take, full_like, zeros_like, ones_like)
_SPARSE = (csr_make, csr_copy, csr_to_dense, csr_from_dense, csr_matvec, csr_sum)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in (*_NAMED, *_SPARSE)},
    **{op: partial(_summary, op) for op in SUMMARIES},
}
