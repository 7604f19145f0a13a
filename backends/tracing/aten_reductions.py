"""Rules for ATen's reductions, scans, sorts and matrix products."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...spec.dtypes import DTYPES
from .aten import AtenCall, Rule, Rules, is_tensor
from .aten_elementwise import rules as elementwise
from .torch_lengths import Length, ceil_divide
from .torch_terms import Indices, Term, arange

rules = Rules()
Axes = int | Sequence[int] | None


def _reduction(op: str, on_bools: str = "") -> Rule:
    def rule(call: AtenCall, x: Term, axes: Axes = None, keepdims: bool = False, dtype: Any = None) -> Term:
        return x.astype(call.dtype).reduce(on_bools if call.dtype == "bool" else op, axes, keepdims)

    return rule


rules.update(sum=_reduction("sum", "any"), prod=_reduction("prod", "all"), mean=_reduction("mean"))
rules.update(amax=_reduction("max", "any"), amin=_reduction("min", "all"))
rules.update(any=_reduction("any", "any"), all=_reduction("all", "all"))


def _position(op: str) -> Rule:
    def rule(call: AtenCall, x: Term, axis: int | None = None, keepdims: bool = False) -> Term:
        result = (x.astype("int8") if x.dtype == "bool" else x).reduce(op, axis, keepdims, dtype="int64")
        result.indices = Indices(below=x.size if axis is None or not x.rank else x.shape[axis])
        return result

    return rule


def _extreme(op: str) -> Rule:
    def rule(call: AtenCall, x: Term, other: Any = None, keepdims: bool = False) -> Any:
        if is_tensor(other):
            return elementwise[f"{op}imum"](call, x, other)
        values = rules[f"a{op}"](call, x, other, keepdims)
        return values if other is None else (values, rules[f"arg{op}"](call, x, other, keepdims))

    return rule


rules.update(argmax=_position("argmax"), argmin=_position("argmin"), max=_extreme("max"), min=_extreme("min"))


@rules.of("aminmax")
def _aminmax(call: AtenCall, x: Term, dim: int | None = None, keepdim: bool = False) -> tuple[Term, Term]:
    return rules["amin"](call, x, dim, keepdim), rules["amax"](call, x, dim, keepdim)


@rules.of("count_nonzero")
def _count_nonzero(call: AtenCall, x: Term, axes: Axes = None) -> Term:
    return x.reduce("count_nonzero", axes, dtype="int64")


@rules.of("nansum")
def _nansum(call: AtenCall, x: Term, axes: Axes = None, keepdims: bool = False, dtype: Any = None) -> Term:
    return call.map("where(isnan({0}), 0, {0})", x).reduce("sum", axes, keepdims)


def _spread(op: str, with_mean: bool) -> Rule:
    def rule(call: AtenCall, x: Term, *args: Any, correction: Any = None, keepdim: bool = False) -> Any:
        if args and isinstance(args[0], bool):
            args = (None, *args)
        usual: list[Any] = [None, True, keepdim]
        axes, is_unbiased, keepdims = [*args, *usual[len(args) :]]
        correction = int(is_unbiased) if correction is None else correction
        count = math.prod(x.shape[axis] for axis in axes) if axes and x.rank else x.size
        call.lengths.at_least(count, math.floor(correction) + 1)
        spread = x.reduce(op, axes, keepdims, f", correction={correction}" if correction else "")
        return (spread, x.reduce("mean", axes, keepdims)) if with_mean else spread

    return rule


rules.update(var=_spread("var", False), var_mean=_spread("var", True))
rules.update(std=_spread("std", False), std_mean=_spread("std", True))


@rules.of("linalg_vector_norm norm")
def norm(
    call: AtenCall, x: Term, order: Any = 2, axes: Axes = None, keepdims: bool = False, *_: Any, **__: Any
) -> Term:
    x, order = x.astype(call.dtype), 2 if order is None else order
    if order == 2:
        return x.then("{0} * {0}").reduce("sum", axes, keepdims).then("sqrt({})")
    if order == 0:
        return x.reduce("count_nonzero", axes, keepdims, dtype="int64")
    if order in (1, math.inf, -math.inf):
        return x.then("abs({})").reduce("sum" if order == 1 else "max" if order > 0 else "min", axes, keepdims)
    return x.then("abs({}) ** {}", order).reduce("sum", axes, keepdims).then("{} ** {}", 1 / order)


def _along_axis(op: str) -> Rule:
    def rule(call: AtenCall, x: Term, axis: int, *_: Any, **__: Any) -> Term:
        rows = x.astype(call.dtype).reshape(x.shape or (1,))
        return rows.then(f"{op}({{}}, axis={x.spelled(axis)})").reshape(x.shape)

    return rule


rules.update(cumsum=_along_axis("cumulative_sum"), cumprod=_along_axis("cumulative_prod"))
rules.update({prefix + op: _along_axis(op) for op in ("softmax", "log_softmax") for prefix in ("", "_", "special_")})


@rules.of("logsumexp")
def _logsumexp(call: AtenCall, x: Term, axes: Sequence[int], keepdims: bool = False) -> Term:
    x = x.astype(call.dtype)
    if len(axes) == 1 and x.rank:
        return x.reduce("logsumexp", axes, keepdims)
    chosen = [x.axis(axis) for axis in axes or range(x.rank)]
    others = [axis for axis in range(x.rank) if axis not in chosen]
    rows = x.permute([*others, *chosen]).reshape([*(x.shape[a] for a in others), math.prod(x.shape[a] for a in chosen)])
    return rows.reduce("logsumexp", -1).reshape(x.reduce("sum", axes, keepdims).shape)


def _ordered(x: Term, count: Length, axis: int, values: str, indices: str, *args: Any) -> tuple[Term, Term]:
    shape = x.with_length(axis, count)
    places = x.then(indices, *args, shape=shape, dtype="int64")
    places.indices = Indices(below=x.shape[axis])
    return x.then(values, *args, shape=shape), places


@rules.of("sort")
def _sort(call: AtenCall, x: Term, dim: int = -1, descending: bool = False, stable: bool | None = False) -> Any:
    text = f"sort({{}}, {x.spelled(dim)}, descending={descending}, stable={bool(stable)})"
    return _ordered(x, x.shape[dim], dim, text, f"arg{text}")


@rules.of("topk")
def _topk(call: AtenCall, x: Term, k: Length, axis: int = -1, largest: bool = True, is_sorted: bool = True) -> Any:
    call.lengths.at_least(x.shape[axis], k)
    if not largest:
        return [each.slice(axis, 0, k) for each in _sort(call, x, axis)]
    both = x.then(f"top_k({{}}, {{}}, {x.spelled(axis)})", k)
    values, places = (both.then(f"{{}}[{at}]", shape=x.with_length(axis, k)) for at in (0, 1))
    places.dtype, places.indices = "int64", Indices(below=x.shape[axis])
    return values, places


@rules.of("kthvalue")
def _kthvalue(call: AtenCall, x: Term, k: Length, axis: int = -1, keepdims: bool = False) -> Any:
    call.lengths.at_least(x.shape[axis], k)
    return [each.slice(axis, k - 1, k) if keepdims else each.select(axis, k - 1) for each in _sort(call, x, axis)]


@rules.of("median")
def _median(call: AtenCall, x: Term, axis: int | None = None, keepdims: bool = False) -> Any:
    """The lower of two middle values, or a NaN, which sorts last."""
    if axis is None:
        return _median(call, x.reshape([x.size]), 0)[0]
    n, has_nan = x.shape[axis], x.then("isnan({})", dtype="bool").reduce("any", axis, keepdims)
    middle, last = (_kthvalue(call, x, k, axis, keepdims) for k in (ceil_divide(n, 2), n))
    return [one.then("where({1}, {2}, {0})", has_nan, other) for one, other in zip(middle, last, strict=True)]


def _prefixes(x: Term, axis: int, filler: float) -> Term:
    """With `axis` moved to the end, and one more after it: for each element, those up to it."""
    n, rows = x.shape[axis], x.move_axis(axis, -1).unsqueeze(-2)
    at = arange(x.lengths, n)
    return rows.each("where({1}, {0}, {2})", at.unsqueeze(1).each("{} >= {}", at, dtype="bool"), filler)


@rules.of("logcumsumexp")
def _logcumsumexp(call: AtenCall, x: Term, axis: int) -> Term:
    return _prefixes(x, axis, -math.inf).reduce("logsumexp", -1).move_axis(-1, axis)


def _running(op: str) -> Rule:
    def rule(call: AtenCall, x: Term, axis: int) -> tuple[Term, Term]:
        """Of equal elements, PyTorch gives the last."""
        limits = (-math.inf, math.inf) if x.is_float else (DTYPES[x.dtype].min, DTYPES[x.dtype].max)
        prefixes = _prefixes(x, axis, limits[op == "min"])
        places = prefixes.then(
            f"{{1}} - arg{op}({{0}}[..., ::-1], axis=-1)", x.shape[axis] - 1, shape=prefixes.shape[:-1], dtype="int64"
        )
        return prefixes.reduce(op, -1).move_axis(-1, axis), places.move_axis(-1, axis)

    return rule


rules.update(cummax=_running("max"), cummin=_running("min"))


@rules.of("matmul mm bmm mv dot vdot")
def matmul(call: AtenCall, x: Term, y: Term, *_: Any) -> Term:
    call.multiplies(x)
    call.lengths.tie(x.shape[-1], y.shape[-min(y.rank, 2)])
    shape = (*call.lengths.broadcast(x.shape[:-2], y.shape[:-2]), *x.shape[-2:-1], *y.shape[1:][-1:])
    return x.astype(call.dtype).then("{} @ {}", y.astype(call.dtype), shape=shape)


rules["_int_mm"] = matmul


@rules.of("addbmm")
def _addbmm(call: AtenCall, bias: Term, x: Term, y: Term, beta: Any = 1, alpha: Any = 1) -> Term:
    call.lengths.tie(x.shape[0], y.shape[0])
    call.lengths.tie(x.shape[2], y.shape[1])
    inner = x.shape[0] * x.shape[2]
    return _addmm(
        call, bias, x.move_axis(0, 1).reshape([x.shape[1], inner]), y.reshape([inner, y.shape[2]]), beta, alpha
    )


@rules.of("addmm baddbmm addmv")
def _addmm(call: AtenCall, bias: Term, x: Term, y: Term, beta: Any = 1, alpha: Any = 1) -> Term:
    product = matmul(call, x, y)
    product = product if alpha == 1 else call.map("{} * {}", product, alpha)
    if beta == 0:
        return product
    return call.map("{} + {}", product, bias if beta == 1 else call.map("{} * {}", bias, beta))


@rules.of("linear")
def _linear(call: AtenCall, x: Term, weight: Term, bias: Term | None = None) -> Term:
    if weight.rank != 2 or not x.is_float:
        product = matmul(call, x, weight.permute(range(weight.rank)[::-1]))
        return product if bias is None else call.map("{} + {}", product, bias)
    call.multiplies(x)
    call.lengths.tie(x.shape[-1], weight.shape[1])
    shape = x.with_length(-1, weight.shape[0])
    if bias is None:
        return x.then("linear({}, {})", weight, shape=shape)
    return x.then("linear({}, {}, {})", weight, bias, shape=call.lengths.broadcast(shape, bias.shape))


@rules.of("outer ger")
def _outer(call: AtenCall, x: Term, y: Term) -> Term:
    return call.map("{} * {}", x.unsqueeze(1), y)


Labelled = tuple[Term, list[str]]


def _labelled(x: Term, text: str) -> Labelled:
    """The axes of an ellipsis are numbered from its end."""
    before, _, after = text.partition("...")
    return x, [*before, *map(str, range(x.rank - len(before) - len(after), 0, -1)), *after]


def _summed(item: Labelled, wanted: set[str]) -> Labelled:
    x, labels = item
    axes = [axis for axis, label in enumerate(labels) if label not in wanted]
    return (x.reduce("sum", axes), [label for label in labels if label in wanted]) if axes else item


def _contracted(
    call: AtenCall, left: Labelled, right: Labelled, wanted: set[str], sizes: dict[str, Length]
) -> Labelled:
    (x, first), (y, second) = _summed(left, wanted | {*right[1]}), _summed(right, wanted | {*left[1]})
    batch = [label for label in first if label in second and label in wanted]
    inner = [label for label in first if label not in wanted]
    rows, columns = [label for label in first if label not in second], [each for each in second if each not in first]

    def matrices(z: Term, labels: list[str], *groups: list[str]) -> Term:
        z = z.broadcast_to([sizes[label] for label in labels])
        z = z.permute([labels.index(label) for label in (*batch, *groups[0], *groups[1])])
        return z.reshape([*z.shape[: len(batch)], *(math.prod(sizes[label] for label in group) for group in groups)])

    x, y = matrices(x, first, rows, inner), matrices(y, second, inner, columns)
    labels = [*batch, *rows, *columns]
    return (matmul(call, x, y) if inner else x.each("{} * {}", y)).reshape([sizes[label] for label in labels]), labels


@rules.of("einsum")
def _einsum(call: AtenCall, equation: str, tensors: Sequence[Term], path: Any = None) -> Term:
    given, arrow, result = equation.replace(" ", "").partition("->")
    items = [_labelled(x.astype(call.dtype), text) for x, text in zip(tensors, given.split(","), strict=True)]
    if any(len(set(labels)) < len(labels) for _, labels in items):
        return NotImplemented
    counts = Counter(label for _, labels in items for label in labels)
    sizes = {
        label: call.lengths.broadcast(*([x.shape[labels.index(label)]] for x, labels in items if label in labels))[0]
        for label in counts
    }
    if not arrow:
        result = "..." + "".join(sorted(label for label, n in counts.items() if n == 1 and label.isalpha()))
    before, dots, after = result.partition("...")
    output = [*before, *sorted((label for label in counts if dots and label.isdigit()), reverse=True), *after]
    done = items[0]
    for at, item in enumerate(items[1:], 2):
        wanted = {*output, *(label for _, labels in items[at:] for label in labels)}
        done = _contracted(call, done, item, wanted, sizes)
    x, labels = _summed(done, set(output))
    return x.permute([labels.index(label) for label in output])


@rules.of("bilinear")
def _bilinear(call: AtenCall, x: Term, y: Term, weight: Term, bias: Term | None = None) -> Term:
    product = _einsum(call, "...i,oij,...j->...o", [x, weight, y])
    return product if bias is None else call.map("{} + {}", product, bias)
