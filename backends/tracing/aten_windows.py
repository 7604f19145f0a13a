"""Rules for ATen's convolutions, pools and other ops on windows."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from .aten import AtenCall, Rule, Rules
from .aten_moves import constant_pad, flip
from .torch_lengths import Length, ceil_divide
from .torch_terms import Term, arange, full, window_counts

rules = Rules()
Sizes = Sequence[Length]


def _with_batch(x: Term, count: int) -> Term:
    return x if x.rank == count + 2 else x.unsqueeze(0)


def _like(result: Term, x: Term) -> Term:
    """Without the batch axis, if `x` has none."""
    return result.reshape(result.shape[-x.rank :])


def _conv(
    call: AtenCall,
    x: Term,
    weight: Term,
    bias: Any = None,
    stride: Sizes = (1,),
    padding: Any = (0,),
    dilation: Sizes = (1,),
    groups: Length = 1,
) -> Term:
    count, groups, taps = weight.rank - 2, call.lengths.fix(groups), weight.shape[2:]
    images, steps, gaps = _with_batch(x, count), call.fixed(stride, count), call.fixed(dilation, count)
    if padding == "same":
        reaches = [gap * (call.lengths.fix(n) - 1) for n, gap in zip(taps, gaps, strict=True)]
        pairs = tuple((reach // 2, reach - reach // 2) for reach in reaches)
    else:
        pairs = tuple((n, n) for n in call.fixed((0,) if padding == "valid" else padding, count))
    call.multiplies(x, "conv")
    call.lengths.tie(images.shape[1], weight.shape[1] * groups)
    call.lengths.divided(weight.shape[0], groups)
    if bias:
        call.lengths.tie(weight.shape[0], bias.size)
    counts = window_counts(call.lengths, images.pad(pairs).shape[2:], taps, steps, gaps)
    options = _options(count, stride=steps, padding=pairs, dilation=gaps, groups=groups)
    shape = (images.shape[0], weight.shape[0], *counts)
    return _like(images.then(f"conv{count}d({{}}, {{}}, {{}}{options})", weight, bias, shape=shape), x)


def _options(count: int, **given: Any) -> str:
    """The text of those that differ from a convolution's defaults."""
    ones = (1,) * count
    usual = {
        "stride": ones,
        "padding": ((0, 0),) * count,
        "output_padding": (0,) * count,
        "dilation": ones,
        "groups": 1,
    }
    return "".join(f", {name}={value}" for name, value in given.items() if value != usual[name])


def _conv_transpose(
    call: AtenCall,
    x: Term,
    weight: Term,
    bias: Any = None,
    stride: Sizes = (1,),
    padding: Sizes = (0,),
    extra: Sizes = (0,),
    groups: Length = 1,
    dilation: Sizes = (1,),
) -> Term:
    count, groups, taps = weight.rank - 2, call.lengths.fix(groups), weight.shape[2:]
    steps, crops, extras, gaps = (call.fixed(each, count) for each in (stride, padding, extra, dilation))
    images, filters = _with_batch(x, count), weight.shape[1]
    call.multiplies(x, "conv")
    call.lengths.tie(images.shape[1], weight.shape[0])
    channels = call.lengths.divided(weight.shape[0], groups)
    if bias:
        call.lengths.tie(filters * groups, bias.size)
    reaches = [gap * (n - 1) for n, gap in zip(taps, gaps, strict=True)]
    sizes = [
        steps[at] * (n - 1) + reaches[at] + 1 + extras[at] - 2 * crops[at] for at, n in enumerate(images.shape[2:])
    ]
    for n in sizes:
        call.lengths.at_least(n, 1)
    if count == 2:
        pairs = tuple((n, n) for n in crops)
        options = _options(2, stride=steps, padding=pairs, output_padding=extras, dilation=gaps, groups=groups)
        shape = (images.shape[0], filters * groups, *sizes)
        return _like(images.then(f"conv_transpose2d({{}}, {{}}, {{}}{options})", weight, bias, shape=shape), x)
    # It is a convolution with the filters turned round, on x with zeros between and around its elements.
    if max(steps) > 1:
        apart = images.reshape([*images.shape[:2], *(each for n in images.shape[2:] for each in (n, 1))])
        apart = apart.pad([pair for step in steps for pair in ((0, 0), (0, step - 1))])
        images = apart.reshape(
            [*images.shape[:2], *(n * step for n, step in zip(images.shape[2:], steps, strict=True))]
        )
    widths = []
    for at in reversed(range(count)):
        widths += [reaches[at] - crops[at], reaches[at] - crops[at] + extras[at] - steps[at] + 1]
    turned = flip(call, weight, range(2, weight.rank)).reshape([groups, channels, filters, *taps]).move_axis(2, 1)
    turned = turned.reshape([groups * filters, channels, *taps])
    return _like(_conv(call, constant_pad(call, images, widths), turned, bias, dilation=gaps, groups=groups), x)


@rules.of("convolution")
def _convolution(call: AtenCall, x: Term, weight: Term, bias: Any, *options: Any) -> Term:
    stride, padding, dilation, is_transposed, extra, groups = options
    if is_transposed:
        return _conv_transpose(call, x, weight, bias, stride, padding, extra, groups, dilation)
    return _conv(call, x, weight, bias, stride, padding, dilation, groups)


def _pool_padding(
    call: AtenCall, x: Term, size: Sizes, steps: Sizes, pads: Sizes, gaps: Sizes, rounds_up: bool
) -> list[Any]:
    """With `ceil_mode`, a last window may pass the padding, if it starts before that."""
    pairs = []
    for n, taps, step, pad, gap in zip(x.shape[-len(size) :], size, steps, pads, gaps, strict=True):
        more = min(step - 1, gap * (taps - 1) - pad) if rounds_up else 0
        pairs.append((pad, pad + more))
        if gap > 1 and pad + more:
            call.lengths.at_least(n, gap)  # So that every window holds a real element.
    return pairs


def _max_pool_windows(
    call: AtenCall,
    x: Term,
    count: int,
    size: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    rounds_up: bool = False,
) -> tuple[Sizes, Callable[[Term, float], Term]]:
    """The windows' size, and a function that takes them from an array that it pads with a given value."""
    size, steps, pads, gaps = (call.fixed(each, count) for each in (size, stride or size, padding, dilation))
    pairs = _pool_padding(call, x, size, steps, pads, gaps, rounds_up)
    return size, lambda z, fill: z.pad(pairs, fill).windows(size, steps, gaps)


def _max_pool(count: int) -> Rule:
    def rule(call: AtenCall, x: Term, *options: Any) -> Term:
        _, windows = _max_pool_windows(call, x, count, *options)
        return windows(x, -math.inf).reduce("max", range(-count, 0))

    return rule


def _max_pool_with_indices(count: int) -> Rule:
    def rule(call: AtenCall, x: Term, *options: Any) -> Any:
        size, windows = _max_pool_windows(call, x, count, *options)
        plane = x.shape[-count:]
        places = arange(call.lengths, math.prod(plane)).reshape(plane)
        values, places = windows(x, -math.inf), windows(places, 0)
        values = values.reshape([*values.shape[:-count], math.prod(size)])
        places = places.reshape([*places.shape[:-count], math.prod(size)]).broadcast_to(values.shape)
        chosen = places.then(
            "take_along_axis({}, argmax({}, axis=-1, keepdims=True))[..., 0]", values, shape=values.shape[:-1]
        )
        return values.reduce("max", -1), chosen

    return rule


def _avg_pool(count: int) -> Rule:
    def rule(
        call: AtenCall,
        x: Term,
        size: Sizes,
        stride: Sizes = (),
        padding: Sizes = (0,),
        rounds_up: bool = False,
        counts_padding: bool = True,
        divisor: int | None = None,
    ) -> Term:
        size, steps, pads, gaps = (call.fixed(each, count) for each in (size, stride or size, padding, (1,)))
        pairs = _pool_padding(call, x, size, steps, pads, gaps, rounds_up)
        if count == 3:  # PyTorch asks this in three dimensions only.
            window_counts(call.lengths, x.shape[-3:], size, steps, gaps)

        def total(z: Term, widths: Sequence[tuple[int, int]]) -> Term:
            return z.pad(widths).windows(size, steps, gaps).reduce("sum", range(-count, 0))

        counted = [(n, n) if counts_padding else (0, 0) for n in pads]
        if divisor or counted == pairs:
            return total(x, pairs).then("{} / {}", divisor or math.prod(size))
        ones = full(call.lengths, x.shape[-count:], 1, "int64").pad(counted, 1)
        rest = [(before - n, after - n) for (before, after), (n, _) in zip(pairs, counted, strict=True)]
        return call.map("{} / {}", total(x, pairs), total(ones, rest))

    return rule


def _adaptive(call: AtenCall, x: Term, sizes: Sizes, op: str) -> Term:
    """Where the example's windows are equal and apart, only such lengths are tried."""
    lengths, count = call.lengths, len(sizes)
    plane = x.shape[-count:]
    if all(n == 1 for n in sizes):
        return x.reduce(op, range(-count, 0), keepdims=True)
    if all(lengths.example(n) % lengths.example(size) == 0 for n, size in zip(plane, sizes, strict=True)):
        split = [each for n, size in zip(plane, sizes, strict=True) for each in (size, lengths.divided(n, size))]
        return x.reshape([*x.shape[:-count], *split]).reduce(op, range(1 - 2 * count, 0, 2))
    for axis, size in enumerate(sizes, -count):
        n, at = x.shape[axis], arange(lengths, size).unsqueeze(1)
        start, stop = at.then("{} * {} // {}", n, size), at.then("(({} + 1) * {} + {}) // {}", n, size - 1, size)
        places = start.each("{} + {}", arange(lengths, ceil_divide(n, size) + 1))
        taken = x.move_axis(axis, -1).take(places.then("minimum({}, {} - 1)", stop), -1)
        if op == "mean":
            total = taken.then("where({1} < {2}, {0}, 0)", places, stop).reduce("sum", -1)
            x = call.map("{} / {}", total, stop.then("({} - {})[:, 0]", start, shape=[size])).move_axis(-1, axis)
        else:
            x = taken.reduce(op, -1).move_axis(-1, axis)
    return x


def _adaptive_max(call: AtenCall, x: Term, sizes: Sizes) -> tuple[Term, Term]:
    """The place of each largest element is the least one that holds it."""
    values, plane = _adaptive(call, x, sizes, "max"), x.shape[-len(sizes) :]
    count, lead = len(sizes), x.shape[: -len(sizes)]
    inside = x.reshape([*lead, *[1] * count, *plane]).each(
        "{} == {}", values.reshape([*values.shape, *[1] * count]), dtype="bool"
    )
    for axis, (n, size) in enumerate(zip(plane, sizes, strict=True)):
        at, place = arange(call.lengths, size).along(axis, 2 * count), arange(call.lengths, n).along(axis, count)
        inside = inside.then("{0} & ({1} * {3} < ({2} + 1) * {4}) & ({2} * {4} < ({1} + 1) * {3})", place, at, size, n)
    return values, inside.reshape([*values.shape, math.prod(plane)]).astype("int8").reduce("argmax", -1, dtype="int64")


for _count in (1, 2, 3):
    rules[f"conv{_count}d"], rules[f"conv_transpose{_count}d"] = _conv, _conv_transpose
    rules[f"max_pool{_count}d"], rules[f"avg_pool{_count}d"] = _max_pool(_count), _avg_pool(_count)
    rules[f"max_pool{_count}d_with_indices"] = _max_pool_with_indices(_count)
    rules[f"adaptive_avg_pool{_count}d"] = lambda call, x, sizes: _adaptive(call, x, sizes, "mean")
    rules[f"adaptive_max_pool{_count}d"] = _adaptive_max


@rules.of("unfold")
def _unfold(call: AtenCall, x: Term, axis: int, size: Length, step: int) -> Term:
    return x.move_axis(axis, -1).windows([size], [step], [1]).move_axis(-2, x.axis(axis))


@rules.of("im2col")
def _im2col(call: AtenCall, x: Term, size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> Term:
    size, gaps, pads, steps = (call.fixed(each, 2) for each in (size, dilation, padding, stride))
    patches = x.pad([(n, n) for n in pads]).windows(size, steps, gaps).move_axis(-4, -1).move_axis(-4, -1)
    return patches.reshape([*x.shape[:-3], math.prod(patches.shape[-5:-2]), math.prod(patches.shape[-2:])])


@rules.of("pixel_shuffle")
def _pixel_shuffle(call: AtenCall, x: Term, factor: int) -> Term:
    *lead, channels, height, width = x.shape
    channels = call.lengths.divided(channels, factor * factor)
    cells = x.reshape([*lead, channels, factor, factor, height, width]).move_axis(-3, -1).move_axis(-4, -3)
    return cells.reshape([*lead, channels, height * factor, width * factor])


@rules.of("pixel_unshuffle")
def _pixel_unshuffle(call: AtenCall, x: Term, factor: int) -> Term:
    *lead, channels, height, width = x.shape
    height, width = call.lengths.divided(height, factor), call.lengths.divided(width, factor)
    cells = x.reshape([*lead, channels, height, factor, width, factor]).move_axis(-3, -4).move_axis(-1, -3)
    return cells.reshape([*lead, channels * factor * factor, height, width])
