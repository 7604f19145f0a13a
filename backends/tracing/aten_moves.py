"""Rules for the ATen ops that make tensors, or only move elements."""

import math
from collections.abc import Sequence
from typing import Any

from ...spec.dtypes import DTYPES
from .aten import AtenCall, Rule, Rules, is_tensor
from .torch_lengths import Length, ceil_divide, is_symbolic
from .torch_terms import Indices, Term, Unsayable, arange, concat

rules = Rules()
Shape = Sequence[Length]


@rules.of("alias clone contiguous lift_fresh lift_fresh_copy positive resolve_conj resolve_neg to _to_copy type_as")
def _same(call: AtenCall, x: Term, *_: Any, **__: Any) -> Term:
    if not x.rank and x.constant is not None and not DTYPES[call.dtype].is_storage:
        return x if x.dtype == call.dtype else call.full((), x.constant)
    return x


@rules.of("detach")
def _detach(call: AtenCall, x: Term) -> Term:
    return x.detached()


@rules.of("copy fill")
def _copy(call: AtenCall, x: Term, value: Any, non_blocking: bool = False) -> Term:
    return call.full(x.shape, value)


def _filling(value: int) -> dict[str, Rule]:
    return {
        "{}": lambda call, shape, *_, **__: call.full(shape, value),
        "{}_like": lambda call, x, **_: call.full(x.shape, value),
        "new_{}": lambda call, x, shape, *_, **__: call.full(shape, value),
    }


for _name, _value in {"zeros": 0, "ones": 1, "empty": 0}.items():
    rules.update({form.format(_name): rule for form, rule in _filling(_value).items()})
rules.update(zero=rules["zeros_like"], empty_strided=rules["empty"], new_empty_strided=rules["new_empty"])
rules["full"] = lambda call, shape, value, **_: call.full(shape, value)
rules["full_like"] = lambda call, x, value, **_: call.full(x.shape, value)
rules["new_full"] = lambda call, x, shape, value, **_: call.full(shape, value)
rules["scalar_tensor"] = lambda call, value, **_: call.full((), value)


@rules.of("arange")
def _arange(call: AtenCall, *ends: Any, **_: Any) -> Term:
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    start, stop, step = (int(x) if isinstance(x, float) and x.is_integer() else x for x in (start, stop, step))
    if any(isinstance(x, Term) for x in ends):
        raise TypeError("its length is worked out in floats")
    if any(isinstance(x, float) for x in (start, stop, step)):
        start, stop, step = (call.lengths.fix(x) if is_symbolic(x) else x for x in (start, stop, step))
        count = math.ceil((stop - start) / step)
        return arange(call.lengths, count).astype("float64").then("{} * {} + {}", step, start)
    step = call.lengths.fix(step)
    count = ceil_divide(stop - start, step) if step > 0 else ceil_divide(start - stop, -step)
    call.lengths.at_least(count, 0)
    result = arange(call.lengths, count)
    result = result if step == 1 else result.then("{} * {}", step)
    result = result if start == 0 else result.then("{} + {}", start)
    if step > 0 and not is_symbolic(start) and start >= 0:
        result.indices = Indices(below=start + (count - 1) * step + 1)
    return result


@rules.of("linspace")
def _linspace(call: AtenCall, start: Any, stop: Any, count: Length, **_: Any) -> Term:
    if call.lengths.equal(count, 1):
        return call.full((1,), start)
    steps = arange(call.lengths, count)
    return call.map("{1} + {0} * ({2} - {1}) / {3}", steps, start, stop, count - 1, dtype="float64")


@rules.of("eye")
def _eye(call: AtenCall, rows: Length, columns: Length | None = None, **_: Any) -> Term:
    across = arange(call.lengths, rows if columns is None else columns)
    return arange(call.lengths, rows).unsqueeze(1).each("{} == {}", across, dtype="bool")


@rules.of("view reshape _unsafe_view _reshape_alias view_copy")
def _reshape(call: AtenCall, x: Term, shape: Any, *_: Any) -> Term:
    if not isinstance(shape, list | tuple):
        if call.dtype != x.dtype:
            raise Unsayable("it reads the bits of one dtype as another")
        return x
    for order in (1, -1):  # As in `k.view(b, t, heads, -1)` with the lengths of `q`.
        for own, wanted in zip(x.shape[::order], shape[::order], strict=False):
            if call.lengths.example(own) != call.lengths.example(wanted):
                break
            if is_symbolic(wanted) and wanted not in map(call.lengths.now, x.shape):
                call.lengths.tie(own, wanted)
    known = math.prod(n for n in shape if n != -1)
    if -1 in shape:
        return x.reshape([call.lengths.divided(x.size, known) if n == -1 else n for n in shape])
    call.lengths.tie(x.size, known)
    return x.reshape(shape)


rules["view_as"] = rules["reshape_as"] = lambda call, x, other: _reshape(call, x, other.shape)
rules["expand_as"] = lambda call, x, other: x.broadcast_to(other.shape)
rules["unsqueeze"] = lambda call, x, axis: x.unsqueeze(axis)
rules["permute"] = lambda call, x, order: x.permute(order)
rules["t"] = rules["numpy_T"] = lambda call, x: x.permute(range(x.rank)[::-1])


@rules.of("flatten")
def _flatten(call: AtenCall, x: Term, first: int = 0, last: int = -1) -> Term:
    first, last = x.axis(first), x.axis(last) + 1
    return x.reshape([*x.shape[:first], math.prod(x.shape[first:last]), *x.shape[last:]])


@rules.of("unflatten")
def _unflatten(call: AtenCall, x: Term, axis: int, shape: Shape) -> Term:
    return _reshape(call, x, x.with_length(axis, *shape))


@rules.of("squeeze")
def _squeeze(call: AtenCall, x: Term, axes: int | Sequence[int] | None = None) -> Term:
    chosen = range(x.rank) if axes is None else [x.axis(axis) for axis in ([axes] if isinstance(axes, int) else axes)]
    return x.reshape([n for axis, n in enumerate(x.shape) if axis not in chosen or not call.lengths.equal(n, 1)])


@rules.of("transpose swapaxes swapdims")
def _transpose(call: AtenCall, x: Term, first: int, second: int) -> Term:
    swapped = {x.axis(first): second, x.axis(second): first}
    return x.permute([swapped.get(axis, axis) for axis in range(x.rank)])


@rules.of("expand broadcast_to")
def _expand(call: AtenCall, x: Term, shape: Shape, implicit: bool = False) -> Term:
    return x.broadcast_to([x.shape[axis - len(shape)] if n == -1 else n for axis, n in enumerate(shape)])


@rules.of("broadcast_tensors")
def _broadcast_tensors(call: AtenCall, tensors: Sequence[Term]) -> list[Term]:
    shape = call.lengths.broadcast(*(x.shape for x in tensors))
    return [x.broadcast_to(shape) for x in tensors]


def _end(call: AtenCall, given: Length, length: Length) -> Length:
    """Of a slice, as a place within the axis."""
    if call.lengths.example(given) >= 2**62:
        return length
    if call.lengths.at_least(given, 0):
        return call.lengths.smaller(length, given)
    return call.lengths.larger(0, given + length)


@rules.of("slice")
def _slice(call: AtenCall, x: Term, axis: int = 0, start: Length = None, stop: Length = None, step: Length = 1) -> Term:
    start = 0 if start is None else _end(call, start, x.shape[axis])
    stop = x.shape[axis] if stop is None else _end(call, stop, x.shape[axis])
    return x.slice(axis, start, call.lengths.larger(start, stop), call.lengths.fix(step))


def _place(call: AtenCall, at: Length, length: Length) -> Length:
    at = at if call.lengths.at_least(at, 0) else at + length
    call.lengths.at_least(at, 0)
    return at


@rules.of("narrow")
def _narrow(call: AtenCall, x: Term, axis: int, start: Length, count: Length) -> Term:
    if is_tensor(start):
        return NotImplemented
    start = _place(call, start, x.shape[axis])
    call.lengths.at_least(x.shape[axis], start + count)
    return x.slice(axis, start, start + count)


@rules.of("select")
def _select(call: AtenCall, x: Term, axis: int, at: Length) -> Term:
    at = _place(call, at, x.shape[axis])
    call.lengths.at_least(x.shape[axis], at + 1)
    return x.select(axis, at)


def _overwritten(x: Term, part: Term, new: Term) -> Term:
    new = new.astype(x.dtype).broadcast_to(part.shape)
    return part.put_back(new) if part is not x and part.put_back else new


rules["slice_scatter"] = lambda call, x, new, *where: _overwritten(x, _slice(call, x, *where), new)
rules["select_scatter"] = lambda call, x, new, *where: _overwritten(x, _select(call, x, *where), new)


@rules.of("split split_with_sizes unsafe_split unsafe_split_with_sizes")
def _split(call: AtenCall, x: Term, sizes: Any, axis: int = 0) -> list[Term]:
    lengths, total = call.lengths, x.shape[axis]
    if not isinstance(sizes, list | tuple):
        whole, rest = divmod(lengths.example(total), lengths.example(sizes))
        if rest:
            lengths.at_least(sizes, total - whole * sizes)
        sizes = [sizes] * whole + ([total - whole * sizes] if rest else [])
    lengths.tie(total, sum(sizes))
    return [x.slice(axis, sum(sizes[:at]), sum(sizes[: at + 1])) for at in range(len(sizes))]


@rules.of("chunk unsafe_chunk")
def _chunk(call: AtenCall, x: Term, count: int, axis: int = 0) -> list[Term]:
    total = x.shape[axis]
    is_even = call.lengths.example(total) % count == 0
    return _split(call, x, call.lengths.divided(total, count) if is_even else ceil_divide(total, count), axis)


@rules.of("unbind")
def _unbind(call: AtenCall, x: Term, axis: int = 0) -> list[Term]:
    return [x.select(axis, at) for at in range(call.lengths.fix(x.shape[axis]))]


@rules.of("cat concat concatenate")
def _cat(call: AtenCall, tensors: Sequence[Term], axis: int = 0) -> Term:
    return concat([x.astype(call.dtype) for x in tensors if x.shape != (0,)] or tensors, axis)


@rules.of("stack")
def _stack(call: AtenCall, tensors: Sequence[Term], axis: int = 0) -> Term:
    return _cat(call, [x.unsqueeze(axis) for x in tensors], axis)


@rules.of("flip")
def flip(call: AtenCall, x: Term, axes: Sequence[int]) -> Term:
    chosen = {x.axis(axis) for axis in axes}
    key = ", ".join("::-1" if axis in chosen else ":" for axis in range(x.rank))
    return x.moved(f"{{}}[{key}]", shape=x.shape) if key else x


@rules.of("roll")
def _roll(call: AtenCall, x: Term, shifts: Shape, axes: Sequence[int] = ()) -> Term:
    if not axes:
        return _roll(call, x.reshape([x.size]), shifts, [0]).reshape(x.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        x = x.take(arange(call.lengths, x.shape[axis]).then("({} - {}) % {}", shift, x.shape[axis]), axis)
    return x


def _repeated(x: Term, axis: int, count: Length, each: bool) -> Term:
    """Along an axis: `each` element, or else the whole."""
    if count == 1:
        return x
    axis = x.axis(axis)
    spread = x.unsqueeze(axis + each)
    return spread.broadcast_to(spread.with_length(axis + each, count)).reshape(
        x.with_length(axis, x.shape[axis] * count)
    )


@rules.of("repeat tile")
def _repeat(call: AtenCall, x: Term, counts: Shape) -> Term:
    x = x.reshape([*[1] * (len(counts) - x.rank), *x.shape])
    for axis, count in enumerate(counts, x.rank - len(counts)):
        x = _repeated(x, axis, count, each=False)
    return x


@rules.of("repeat_interleave")
def _repeat_interleave(
    call: AtenCall, x: Term, count: Length, axis: int | None = None, output_size: Any = None
) -> Term:
    return _repeated(x.reshape([x.size]) if axis is None else x, axis or 0, count, each=True)


def _triangle(sign: str) -> Rule:
    def rule(call: AtenCall, x: Term, offset: Length = 0) -> Term:
        rows, columns = arange(call.lengths, x.shape[-2]).unsqueeze(1), arange(call.lengths, x.shape[-1])
        kept = (rows if offset == 0 else rows.then("{} + {}", offset)).each(f"{{}} {sign} {{}}", columns, dtype="bool")
        return x.then("{} & {}" if x.dtype == "bool" else "where({1}, {0}, 0)", kept)

    return rule


rules.update(tril=_triangle(">="), triu=_triangle("<="))


@rules.of("diagonal")
def _diagonal(call: AtenCall, x: Term, offset: int = 0, first: int = 0, second: int = 1) -> Term:
    x = x.permute([*(axis for axis in range(x.rank) if axis not in (x.axis(first), x.axis(second))), first, second])
    rows, columns = x.shape[-2:]
    count = call.lengths.smaller(rows + min(offset, 0), columns - max(offset, 0))
    call.lengths.at_least(count, 0)
    at = arange(call.lengths, count).then("{} * {} + {}", columns + 1, offset if offset >= 0 else -offset * columns)
    return x.reshape([*x.shape[:-2], rows * columns]).take(at, -1)


@rules.of("diag_embed")
def _diag_embed(call: AtenCall, x: Term, offset: int = 0, first: int = -2, second: int = -1) -> Term:
    n = x.shape[-1]
    square = _eye(call, n).then("where({}, {}, 0)", x.unsqueeze(-1), shape=(*x.shape, n), dtype=x.dtype)
    square = square.pad([(max(-offset, 0), max(offset, 0)), (max(offset, 0), max(-offset, 0))])
    placed, others = {square.axis(first): -2, square.axis(second): -1}, iter(range(square.rank))
    return square.permute([placed[axis] if axis in placed else next(others) for axis in range(square.rank)])


rules["diag"] = lambda call, x, offset=0: (_diag_embed if x.rank == 1 else _diagonal)(call, x, offset)
rules["trace"] = lambda call, x: _diagonal(call, x).astype(call.dtype).reduce("sum", None)


@rules.of("constant_pad_nd")
def constant_pad(call: AtenCall, x: Term, widths: Shape, value: Any = 0) -> Term:
    pairs = []
    for axis, pair in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        before, after = (call.lengths.larger(0, width) for width in pair)
        x = x.slice(-1 - axis, before - pair[0], x.shape[-1 - axis] - after + pair[1])
        pairs.insert(0, (before, after))
    return x.pad(pairs, call.map("", x, value or 0).args[1])


@rules.of("pad")
def _pad(call: AtenCall, x: Term, widths: Shape, mode: str = "constant", value: Any = None) -> Term:
    if mode == "constant":
        return constant_pad(call, x, widths, value)
    place = {"reflect": "{1} - abs({1} - abs({0}))", "replicate": "clip({0}, 0, {1})", "circular": "{0} % ({1} + 1)"}
    for axis, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        n = x.shape[-1 - axis]
        if mode != "replicate":
            call.lengths.at_least(n, call.lengths.larger(before, after) + int(mode == "reflect"))
        at = arange(call.lengths, n + before + after).then("{} - {}", before)
        x = x.take(at.then(place[mode], n - 1), -1 - axis)
    return x
