"""The functions of a formula that only move elements."""

from collections.abc import Callable, Sequence
from typing import Any

from ..dtypes import BOOL, INDEX_DTYPES, INT64
from ..errors import UsageError
from .builder import MAX_NODES, Builder, Value, is_literal, is_number, what

_UNBOUNDED = 2**62


def fixed_axis(axis: Any) -> int:
    if type(axis) is not int:
        raise UsageError(f"an axis is a fixed whole number, not {what(axis)}")
    return axis


def _listed(items: Sequence[Any]) -> Sequence[Any]:
    """f(a, b) and f((a, b)) mean the same."""
    return items[0] if len(items) == 1 and isinstance(items[0], tuple) else items


def size(build: Builder, x: Any, axis: Any) -> Value:
    if not isinstance(x, Value) or x.form in ("csr", "number"):
        raise UsageError(f"{what(x)} has no axes")
    return build.emit("size", [x], x.dtype, {"axis": fixed_axis(axis)}, INT64, form="number", dims=())


def reshape(build: Builder, x: Any, *shape: Any, like: tuple[Value, int] | None = None) -> Value:
    x, lengths = build.typed(x, "tensor"), list(_listed(shape))
    args, batch = [x], None
    if lengths[:1] == [...]:
        if not like:
            raise UsageError("'...' in a shape needs an operand whose shape starts with '...'")
        args, batch, lengths = [x, like[0]], like[1], lengths[1:]
    return build.emit("reshape", [*args, *map(build.whole, lengths)], x.dtype, {"batch": batch})


def reshape_like(build: Builder, x: Any, other: Any) -> Value:
    return build.emit("reshape", [build.typed(x, "tensor"), build.typed(other, "tensor")], x.dtype, {"batch": 0})


def transpose(build: Builder, x: Any, *order: Any, axes: Any = None) -> Value:
    listed = [fixed_axis(axis) for axis in _listed(order or [axes or ()])]
    permutation = tuple(axis + len(listed) if axis < 0 else axis for axis in listed)
    if sorted(permutation) != list(range(len(listed))):
        raise UsageError(f"{tuple(listed)} is not an order of the last {len(listed)} axes")
    return build.emit("transpose", [build.typed(x, "tensor")], x.dtype, {"axes": permutation or None})


def concat(build: Builder, parts: Any, axis: Any = 0) -> Value:
    if not isinstance(parts, tuple) or not parts:
        raise UsageError("concat takes a list of tensors, as in concat([x, y], axis=-1)")
    args = build.together([build.typed(part, "tensor") for part in parts])
    return build.emit("concat", args, args[0].dtype, {"axis": fixed_axis(axis)})


def split(build: Builder, x: Any, parts: Any, axis: Any = -1) -> tuple[Value, ...]:
    if type(parts) is not int or not 2 <= parts <= MAX_NODES:
        raise UsageError(f"split takes a fixed number of equal parts, from 2 to {MAX_NODES:,}, not {what(parts)}")
    x = build.typed(x, "tensor")
    return build.emit_several(
        "split_evenly", [x], x.dtype, {"parts": parts, "axis": fixed_axis(axis)}, [x.dtype] * parts
    )


def take(build: Builder, x: Any, indices: Any, axis: Any = 0) -> Value:
    x = build.typed(x, "tensor")
    if type(indices) is int and indices < 0:
        indices = build.emit("add", [size(build, x, axis), build.whole(indices)], INT64, form="number")
    if not isinstance(indices, Value) or indices.dtype not in INDEX_DTYPES:
        if isinstance(indices, Value) and indices.dtype is BOOL:
            raise UsageError("a mask cannot index; use where(mask, x, 0)")
        indices = build.whole(indices)
    return build.emit("take", [x, indices], x.dtype, {"axis": fixed_axis(axis)})


def take_along_axis(build: Builder, x: Any, indices: Any, axis: Any = -1) -> Value:
    x = build.typed(x, "tensor")
    if build.typed(indices, "tensor").dtype not in INDEX_DTYPES:
        raise UsageError(f"indices are int32 or int64, not {what(indices)}")
    return build.emit("take_along", [x, indices], x.dtype, {"axis": fixed_axis(axis)})


def expand_dims(build: Builder, x: Any, axis: Any = 0) -> Value:
    return build.emit("expand_dims", [build.typed(x, "tensor")], x.dtype, {"axis": fixed_axis(axis)})


def broadcast_to(build: Builder, x: Any, *shape: Any) -> Value:
    x = build.typed(x, "tensor")
    return build.emit("expand_to", [x, *map(build.whole, _listed(shape))], x.dtype)


def slice_of(build: Builder, x: Any, start: Any, stop: Any, step: Any = None, axis: Any = 0) -> Value:
    if not (step := 1 if step is None else fixed_axis(step)):
        raise UsageError("a slice's step cannot be 0")
    x, far = build.typed(x, "tensor"), _UNBOUNDED if step > 0 else -_UNBOUNDED
    bounds = (build.whole(end if given is None else given) for given, end in ((start, -far), (stop, far)))
    return build.emit("slice", [x, *bounds], x.dtype, {"axis": fixed_axis(axis), "step": step})


def pad(build: Builder, x: Any, widths: Any, value: Any = 0) -> Value:
    """`widths` has a (before, after) pair for each of the last axes."""
    if not isinstance(widths, tuple) or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in widths):
        raise UsageError(f"padding has a pair for each of the last axes, as in ((1, 1), (0, 2)), not {what(widths)}")
    if not is_number(value):
        raise UsageError(f"pad fills with a number, not {what(value)}")
    x = build.typed(x, "tensor")
    for axis, pair in enumerate(widths, -len(widths)):
        if pair != (0, 0):
            args = [x, build.convert(value, x.dtype), *map(build.whole, pair)]
            x = build.emit("pad_axis", args, x.dtype, {"axis": axis})
    return x


def _for_each_axis(name: str, given: Any, count: int) -> tuple[int, ...]:
    items = given if isinstance(given, tuple) else (given,) * count
    if len(items) != count or not all(type(item) is int and item > 0 for item in items):
        raise UsageError(f"{name} is a fixed whole number from 1 for each of {count} axes, not {what(given)}")
    return items


def windows(build: Builder, x: Any, size: Any, stride: Any = 1, dilation: Any = 1) -> Value:
    """Each of the last axes comes to count windows, and the windows' own axes follow them all."""
    x, sizes = build.typed(x, "tensor"), size if isinstance(size, tuple) else (size,)
    steps, gaps = _for_each_axis("stride", stride, len(sizes)), _for_each_axis("dilation", dilation, len(sizes))
    for length, step, gap in zip(sizes, steps, gaps, strict=True):
        attrs = {"axis": -len(sizes), "step": step, "dilation": gap}
        x = build.emit("window_view", [x, build.whole(length)], x.dtype, attrs)
    return x


def subscript(build: Builder, x: Any, key: Sequence[Any]) -> Any:
    """Each side of `...` is worked from the middle outwards, so that no step moves the axis of a later one."""
    if is_literal(x) and all(item in (None, ..., slice(None)) for item in key):
        return x  # It stands for an operand that is left out, and broadcasts as it is.
    x, middle = build.typed(x, "tensor"), key.index(...) if ... in key else len(key)
    if key.count(...) > 1 or sum(isinstance(item, Value) and item.dims != () for item in key) > 1:
        raise UsageError("an index has at most one '...' and one tensor of indices")
    steps = [(sum(other is not None for other in key[:at]), key[at]) for at in reversed(range(middle))]
    steps += [(-1 - sum(other is not None for other in key[at + 1 :]), key[at]) for at in range(middle + 1, len(key))]
    for axis, item in steps:
        if item is None:
            x = expand_dims(build, x, axis)
        elif not isinstance(item, slice):
            x = take(build, x, item, axis)
        elif item != slice(None):
            x = slice_of(build, x, item.start, item.stop, item.step, axis)
    return x


_NAMED = (
    reshape, reshape_like, transpose, concat, split, take, take_along_axis, expand_dims, broadcast_to, pad, windows,
)  # fmt: skip
FUNCTIONS: dict[str, Callable[..., Any]] = {"slice": slice_of, **{each.__name__: each for each in _NAMED}}
USES = {
    "take_along_axis": ("take_along",),
    "broadcast_to": ("expand_to",),
    "pad": ("pad_axis",),
    "windows": ("window_view",),
}
