"""Rules for the ATen ops that take indices. A write is spelled as a comparison and a sum, which have gradients."""

import math
from collections.abc import Sequence
from typing import Any

from .aten import AtenCall, Rules, is_tensor
from .aten_elementwise import where
from .torch_lengths import Length
from .torch_terms import Term, Unsayable, arange

rules = Rules()
Key = Sequence[Term | None]


@rules.of("embedding")
def _embedding(
    call: AtenCall, weight: Term, indices: Term, padding: Length = -1, by_count: bool = False, *_: Any
) -> Term:
    if by_count:
        raise Unsayable("scale_grad_by_freq gives a gradient that is not the formula's")
    indices = call.draft.as_indices(indices, weight.shape[0])
    rows = weight.take(indices, 0)
    return rows if padding == -1 else rows.then("where({1}[..., None] == {2}, detach({0}), {0})", indices, padding)


@rules.of("index_select")
def _index_select(call: AtenCall, x: Term, axis: int, indices: Term) -> Term:
    return x.take(call.draft.as_indices(indices, x.shape[axis]).reshape([indices.size]), axis)


@rules.of("take")
def _take(call: AtenCall, x: Term, indices: Term) -> Term:
    return x.reshape([x.size]).take(call.draft.as_indices(indices, x.size, wraps=True), 0)


def _cut_to(call: AtenCall, x: Term, shape: Sequence[Length], but: int | None = None) -> Term:
    """`gather` and `scatter` take a tensor that is longer than their indices."""
    for axis, n in enumerate(shape):
        if axis == but:
            continue
        if call.lengths.example(n) == call.lengths.example(x.shape[axis]):
            call.lengths.tie(n, x.shape[axis])
        else:
            call.lengths.at_least(x.shape[axis], n)
            x = x.slice(axis, 0, n)
    return x


@rules.of("gather")
def _gather(call: AtenCall, x: Term, axis: int, indices: Term, sparse_grad: bool = False) -> Term:
    indices = call.draft.as_indices(indices, x.shape[axis])
    x = _cut_to(call, x, indices.shape, x.axis(axis))
    return x.moved(f"take_along_axis({{}}, {{}}, {x.spelled(axis)})", indices, shape=indices.shape)


@rules.of("take_along_dim")
def _take_along_dim(call: AtenCall, x: Term, indices: Term, axis: int | None = None) -> Term:
    if axis is None:
        return _take(call, x, indices.reshape([indices.size]))
    both = call.lengths.broadcast(x.with_length(axis, 1), indices.with_length(axis, 1))
    x, indices = (
        z.broadcast_to([*both[: x.axis(axis)], z.shape[axis], *both[x.axis(axis) + 1 :]]) for z in (x, indices)
    )
    return _gather(call, x, axis, indices)


@rules.of("one_hot")
def _one_hot(call: AtenCall, indices: Term, classes: Length) -> Term:
    return _hits(call.draft.as_indices(indices, classes), classes)


def _hits(indices: Term, length: Length) -> Term:
    """With one more axis, along which each index marks its place."""
    return indices.unsqueeze(-1).each("{} == {}", arange(indices.lengths, length), dtype="bool")


def _flat_key(call: AtenCall, x: Term, key: Key) -> tuple[list[int], int, Term]:
    """An order that brings the indexed axes together, where they then start, and indices into their product."""
    used = {axis: each for axis, each in enumerate(key) if each is not None}
    first = min(used) if max(used) - min(used) < len(used) else 0
    others = [axis for axis in range(x.rank) if axis not in used]
    flat, *later = (call.draft.as_indices(each, x.shape[axis], wraps=True) for axis, each in used.items())
    for axis, each in zip(list(used)[1:], later, strict=True):
        flat = flat.astype("int64").each("{} * {} + {}", x.shape[axis], each)
    return [*others[:first], *used, *others[first:]], first, flat


def _merged(x: Term, first: int, key: Key) -> Term:
    end = first + sum(each is not None for each in key)
    return x.reshape([*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:]])


@rules.of("index _unsafe_index")
def _index(call: AtenCall, x: Term, key: Key) -> Term:
    order, first, flat = _flat_key(call, x, key)
    return _merged(x.permute(order), first, key).take(flat, first)


def _scattered(call: AtenCall, x: Term, axis: int, indices: Term, new: Any, how: str, keeps: bool = True) -> Term:
    """`indices` and `new` have the shape of `x` but along `axis`, or broadcast to that."""
    hits = _hits(indices.move_axis(axis, -1), x.shape[axis])
    rows, is_hit = x.move_axis(axis, -1), hits.reduce("any", -2)
    if not is_tensor(new):
        if how == "set":
            return where(call, is_hit, new, rows).move_axis(-1, axis)
        new = call.full(indices.shape, new)
    new = new.astype(x.dtype).move_axis(axis, -1)
    if how == "set":
        source = hits.astype("int8").reduce("argmax", -2, dtype="int64").broadcast_to(rows.shape)
        chosen = new.then("take_along_axis({}, {})", source, shape=rows.shape)
        return where(call, is_hit, chosen, rows).move_axis(-1, axis)
    if how not in _COMBINING or (how in ("amax", "amin") and not x.is_float):
        raise Unsayable(f"no formula combines {x.dtype} by {how}")
    op, neutral, template = _COMBINING[how]
    total = where(call, hits, new.unsqueeze(-1), neutral).reduce(op, -2)
    return (rows.then(template, total) if keeps else where(call, is_hit, total, rows)).move_axis(-1, axis)


_COMBINING = {
    **dict.fromkeys(("sum", "add"), ("sum", 0, "{} + {}")),
    **dict.fromkeys(("prod", "multiply"), ("prod", 1, "{} * {}")),
    "amax": ("max", -math.inf, "maximum({}, {})"),
    "amin": ("min", math.inf, "minimum({}, {})"),
}


def _without_repeats(call: AtenCall, indices: Term, count: Length) -> None:
    """PyTorch leaves it open which of two writes to one place lasts."""
    if indices.indices and indices.indices.operand and call.lengths.now(count) != 1:
        if call.lengths.example(count) == 1 and indices.rank > 1:
            call.lengths.fix(count)
        else:
            call.draft.distinct.add(indices.indices.operand)


@rules.of("scatter scatter_reduce")
def _scatter(
    call: AtenCall, x: Term, axis: int, indices: Term, new: Any, reduce: str = "set", include_self: bool = True
) -> Term:
    indices = call.draft.as_indices(indices, x.shape[axis])
    if _cut_to(call, x, indices.shape, x.axis(axis)) is not x:
        raise Unsayable("its indices are shorter than the tensor along another axis")
    if is_tensor(new):
        new = _cut_to(call, new, indices.shape)
        if reduce == "set":
            _without_repeats(call, indices, indices.shape[axis])
    return _scattered(call, x, axis, indices, new, reduce, include_self)


rules["scatter_add"] = lambda call, x, axis, indices, new: _scatter(call, x, axis, indices, new, "sum")


def _by_vector(call: AtenCall, x: Term, axis: int, indices: Term, new: Any, how: str) -> Term:
    if is_tensor(new):
        new = new.broadcast_to(x.with_length(axis, indices.size))
    shape = [indices.size if each == x.axis(axis) else 1 for each in range(x.rank)]
    return _scattered(call, x, axis, indices.reshape(shape), new, how)


@rules.of("index_add")
def _index_add(call: AtenCall, x: Term, axis: int, indices: Term, new: Term, alpha: Any = 1) -> Term:
    call.lengths.tie(indices.size, new.shape[axis])
    new = new if alpha == 1 else call.map("{} * {}", new, alpha)
    return _by_vector(call, x, axis, call.draft.as_indices(indices, x.shape[axis]), new, "sum")


@rules.of("index_copy index_fill")
def _index_copy(call: AtenCall, x: Term, axis: int, indices: Term, new: Any) -> Term:
    if is_tensor(new) and new.rank:
        call.lengths.tie(indices.size, new.shape[axis])
        _without_repeats(call, indices, indices.size)
    return _by_vector(call, x, axis, call.draft.as_indices(indices, x.shape[axis]), new, "set")


@rules.of("index_put _index_put_impl")
def _index_put(call: AtenCall, x: Term, key: Key, new: Term, adds: bool = False, *_: Any) -> Term:
    used = [each for each in key if each is not None]
    if any(each.dtype == "bool" for each in used):
        if len(used) > 1 or call.lengths.now(new.size) != 1:
            raise Unsayable("how many elements it writes depends on values; use torch.where")
        mask, first, new = used[0], key.index(used[0]), new.reshape(())
        for own, other in zip(x.shape[first:], mask.shape, strict=False):
            call.lengths.tie(own, other)
        mask = mask.reshape([*mask.shape, *[1] * (x.rank - first - mask.rank)])
        return where(call, mask, call.map("{} + {}", x, new) if adds else new, x)
    order, first, flat = _flat_key(call, x, key)
    if not adds and new.rank and all(each.indices and each.indices.operand for each in used):
        _without_repeats(call, used[0], used[0].size)
    merged = _merged(turned := x.permute(order), first, key)
    new = new.broadcast_to(merged.with_length(first, *flat.shape)).reshape(merged.with_length(first, flat.size))
    result = _by_vector(call, merged, first, flat, new, "sum" if adds else "set")
    return result.reshape(turned.shape).permute(sorted(range(x.rank), key=order.__getitem__))


@rules.of("searchsorted")
def _searchsorted(
    call: AtenCall, edges: Term, x: Any, right: bool = False, side: str | None = None, sorter: Any = None, **_: Any
) -> Term:
    if sorter is not None or not is_tensor(x) or call.draft.name_of(edges):
        raise Unsayable("its edges must be in order, so the reference must sort them or hold them as a constant")
    sign = "<=" if right or side == "right" else "<"
    edges = edges.unsqueeze(-2) if edges.rank > 1 else edges
    passed = call.map(f"{{}} {sign} {{}}", edges, x.unsqueeze(-1), dtype=call.promoted(edges, x), gives="bool")
    return passed.reduce("count_nonzero", -1, dtype="int64")


rules["bucketize"] = lambda call, x, edges, **options: _searchsorted(call, edges, x, **options)
