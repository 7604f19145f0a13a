"""Rules for ATen's norms, losses and attention, which call the composites of those names where they can."""

import math
from collections.abc import Sequence
from typing import Any

from ...spec.dtypes import DTYPES
from .aten import AtenCall, Rules, Updating
from .aten_elementwise import rules as elementwise
from .aten_reductions import norm
from .torch_lengths import Length
from .torch_terms import Term, Unsayable

rules = Rules()
_REDUCTIONS = ("none", "mean", "sum")


def _normed(
    call: AtenCall, op: str, x: Term, shape: Sequence[Length], factors: dict[int, Term | None], eps: float
) -> Term:
    """`factors` has the weight and the bias, by the number that stands for one that is left out."""
    for given in (shape, *(each.shape for each in factors.values() if each)):
        for own, other in zip(x.shape[-len(shape) :], given, strict=True):
            call.lengths.tie(own, other)
    rows = x.reshape([*x.shape[: -len(shape)], math.prod(shape)])
    args = [number if each is None else each.reshape(rows.shape[-1:]) for number, each in factors.items()]
    return _in_own_dtype(rows.then(f"{op}({'{}, ' * (len(args) + 1)}eps={eps!r})", *args), args).reshape(x.shape)


def _in_own_dtype(result: Term, others: Sequence[Any]) -> Term:
    """A weight of another dtype would give a formula's result its own."""
    is_mixed = any(isinstance(x, Term) and x.dtype != result.dtype for x in others)
    return result.then(f"astype({{}}, {result.dtype})") if is_mixed else result


@rules.of("layer_norm")
def _layer_norm(
    call: AtenCall, x: Term, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Term:
    return _normed(call, "layer_norm", x, shape, {1: weight, 0: bias}, eps)


@rules.of("rms_norm")
def _rms_norm(call: AtenCall, x: Term, shape: Any, weight: Any = None, eps: float | None = None) -> Term:
    usual = DTYPES["float64" if x.dtype == "float64" else "float32"].eps
    return _normed(call, "rms_norm", x, shape, {1: weight}, float(usual) if eps is None else eps)


def _per_channel(call: AtenCall, x: Term, *vectors: Term | None) -> None:
    for vector in filter(None, vectors):
        call.lengths.tie(x.shape[1], vector.size)


@rules.of("group_norm")
def _group_norm(
    call: AtenCall, x: Term, groups: Length, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Term:
    _per_channel(call, x, weight, bias)
    call.lengths.divided(x.shape[1], groups := call.lengths.fix(groups))
    return _in_own_dtype(
        x.then("group_norm({}, {}, {}, num_groups={}, eps={})", weight, bias, groups, eps), [weight, bias]
    )


def _scaled(x: Term, weight: Term | None, bias: Term | None) -> Term:
    x = x if weight is None else x.then("{} * {}", weight.astype(x.dtype).along(1, x.rank))
    return x if bias is None else x.then("{} + {}", bias.astype(x.dtype).along(1, x.rank))


def _by_own_statistics(call: AtenCall, rows: Term, eps: float) -> Term:
    """Each item of the first axis is normalised by itself."""
    alone = rows.reshape([rows.shape[0], 1, math.prod(rows.shape[1:])])
    return _group_norm(call, alone, 1, eps=eps).reshape(rows.shape)


def _followed(running: Term, x: Term, momentum: float) -> Term:
    return running.then("{} * {} + {} * {}", 1 - momentum, x.detached().astype(running.dtype), momentum)


@rules.of("batch_norm")
def _batch_norm(call: AtenCall, x: Term, weight: Any, bias: Any, mean: Any, var: Any, *options: Any) -> Term | Updating:
    is_training, momentum, eps, _ = options
    _per_channel(call, x, weight, bias, mean, var)
    draft = call.draft
    names = [each and draft.name_of(each) for each in (mean, var)]
    if names[1]:
        draft.domain.append(f"{names[1]} >= 0")
    if not is_training:
        return _in_own_dtype(
            x.then("batch_norm({}, {}, {}, {}, {}, eps={})", mean, var, weight, bias, eps), [var, weight]
        )
    if all(names):
        template = f"batch_norm({{}}, {names[0]}, {names[1]}, {{}}, {{}}, training=True, momentum={{}}, eps={{}})"
        result = x.then(template, weight, bias, momentum, eps)
        written = {3: draft.written_by(result, str(names[0])), 4: draft.written_by(result, str(names[1]))}
        return Updating(_in_own_dtype(result, [var, weight]), written)
    result = _scaled(_by_own_statistics(call, x.move_axis(1, 0), eps).move_axis(0, 1), weight, bias)
    if mean is None or var is None:
        return result
    axes = [0, *range(2, x.rank)]
    own = x.reduce("mean", axes), x.reduce("var", axes, more=", correction=1")
    return Updating(result, {3: _followed(mean, own[0], momentum), 4: _followed(var, own[1], momentum)})


@rules.of("instance_norm")
def _instance_norm(
    call: AtenCall, x: Term, weight: Any, bias: Any, mean: Any, var: Any, *options: Any
) -> Term | Updating:
    uses_own, momentum, eps, _ = options
    if not uses_own:
        return _batch_norm(call, x, weight, bias, mean, var, *options)
    _per_channel(call, x, mean, var)
    if weight is None and bias is None:
        result = _by_own_statistics(call, x.reshape([x.shape[0] * x.shape[1], *x.shape[2:]]), eps).reshape(x.shape)
    else:
        result = _group_norm(call, x, x.shape[1], weight, bias, eps)
    if mean is None or var is None:
        return result
    axes = range(2, x.rank)
    own = x.reduce("mean", axes).reduce("mean", 0), x.reduce("var", axes, more=", correction=1").reduce("mean", 0)
    return Updating(result, {3: _followed(mean, own[0], momentum), 4: _followed(var, own[1], momentum)})


def _reduced(loss: Term, reduction: int) -> Term:
    return loss.reduce(_REDUCTIONS[reduction], None) if reduction else loss


def _as_rows(call: AtenCall, scores: Term, target: Term, weight: Term | None, ignored: int) -> tuple[Term, Term]:
    """As `[rows, classes]` and `[rows]`."""
    scores = scores.move_axis(min(scores.rank - 1, 1), -1)
    for own, other in zip(scores.shape, target.shape, strict=False):
        call.lengths.tie(own, other)
    if weight:
        call.lengths.tie(scores.shape[-1], weight.size)
    target = call.draft.as_indices(target, scores.shape[-1], ignored)
    return scores.reshape([target.size, scores.shape[-1]]), target.reshape([target.size])


@rules.of("cross_entropy_loss")
def _cross_entropy(
    call: AtenCall,
    x: Term,
    target: Term,
    weight: Any = None,
    reduction: int = 1,
    ignored: Length = -100,
    smoothing: float = 0.0,
) -> Term:
    if target.is_float:
        axis = min(x.rank - 1, 1)
        if smoothing:
            target = target.then("{} * {} + {} / {}", 1 - smoothing, smoothing, x.shape[axis])
        terms = call.map("{} * {}", x.then(f"log_softmax({{}}, axis={x.spelled(axis)})"), target)
        terms = terms if weight is None else call.map("{} * {}", terms, weight.along(axis, x.rank))
        return _reduced(terms.reduce("sum", axis).then("-{}"), reduction)
    rows, chosen = _as_rows(call, x, target, weight, ignored := call.lengths.fix(ignored))
    options = f"ignore_index={ignored}, reduction={_REDUCTIONS[reduction]!r}, label_smoothing={smoothing}"
    loss = rows.then(
        f"cross_entropy({{}}, {{}}, {{}}, {options})", chosen, weight, shape=() if reduction else chosen.shape
    )
    return loss if reduction else loss.reshape(target.shape)


@rules.of("nll_loss nll_loss_nd nll_loss2d")
def _nll_loss(
    call: AtenCall, x: Term, target: Term, weight: Any = None, reduction: int = 1, ignored: Length = -100
) -> Term:
    rows, given = _as_rows(call, x, target, weight, ignored := call.lengths.fix(ignored))
    counts = given.then("{} != {}", ignored, dtype="bool")
    chosen = given.then("where({1}, {0}, 0)", counts)
    loss = rows.then("-take_along_axis({}, {}[:, None])[:, 0]", chosen, shape=chosen.shape)
    shares = counts.astype(x.dtype) if weight is None else weight.take(chosen, 0).then("where({1}, {0}, 0)", counts)
    loss = (loss if weight is None else loss.then("{} * {}", shares)).then("where({1}, {0}, 0)", counts)
    if reduction == 1:
        return loss.then("sum({}) / sum({})", shares, shape=())
    return _reduced(loss.reshape(target.shape), reduction)


@rules.of("mse_loss")
def _mse_loss(call: AtenCall, x: Term, y: Term, reduction: int = 1) -> Term:
    return _reduced(call.map("{} - {}", x, y).then("{0} * {0}"), reduction)


@rules.of("l1_loss")
def _l1_loss(call: AtenCall, x: Term, y: Term, reduction: int = 1) -> Term:
    return _reduced(call.map("abs({} - {})", x, y), reduction)


@rules.of("smooth_l1_loss")
def _smooth_l1_loss(call: AtenCall, x: Term, y: Term, reduction: int = 1, beta: float = 1.0) -> Term:
    size = call.map("abs({} - {})", x, y)
    return _reduced(
        size.then("where({0} < {1}, 0.5 * {0} * {0} / {1}, {0} - 0.5 * {1})", beta) if beta else size, reduction
    )


@rules.of("huber_loss")
def _huber_loss(call: AtenCall, x: Term, y: Term, reduction: int = 1, delta: float = 1.0) -> Term:
    size = call.map("abs({} - {})", x, y)
    return _reduced(size.then("where({0} < {1}, 0.5 * {0} * {0}, {1} * ({0} - 0.5 * {1}))", delta), reduction)


def _limit(call: AtenCall, x: Term, condition: str) -> None:
    if name := call.draft.name_of(x):
        call.draft.domain.append(condition.format(name))


@rules.of("kl_div")
def _kl_div(call: AtenCall, x: Term, target: Term, reduction: int = 1, log_target: bool = False) -> Term:
    if log_target:
        return _reduced(call.map("exp({1}) * ({1} - {0})", x, target), reduction)
    _limit(call, target, "{} >= 0")
    return _reduced(call.map("{} - {} * {}", elementwise["xlogy"](call, target, target), target, x), reduction)


@rules.of("binary_cross_entropy")
def _binary_cross_entropy(call: AtenCall, x: Term, target: Term, weight: Any = None, reduction: int = 1) -> Term:
    for each in (x, target):
        _limit(call, each, "0 <= {} <= 1")
    loss = call.map("({1} - 1) * maximum(log1p(-{0}), -100) - {1} * maximum(log({0}), -100)", x, target)
    return _reduced(loss if weight is None else call.map("{} * {}", loss, weight), reduction)


@rules.of("binary_cross_entropy_with_logits")
def _with_logits(
    call: AtenCall, x: Term, target: Term, weight: Any = None, positive: Any = None, reduction: int = 1
) -> Term:
    if positive is None:
        loss = call.map("(1 - {1}) * {0} - log_sigmoid({0})", x, target)
    else:
        loss = call.map("(1 - {1}) * {0} - log_sigmoid({0}) * (({2} - 1) * {1} + 1)", x, target, positive)
    return _reduced(loss if weight is None else call.map("{} * {}", loss, weight), reduction)


@rules.of("pairwise_distance")
def _pairwise_distance(
    call: AtenCall, x: Term, y: Term, order: float = 2, eps: float = 1e-6, keepdims: bool = False
) -> Term:
    return norm(call, call.map("{} - {} + {}", x, y, eps), order, -1, keepdims)


@rules.of("cdist")
def _cdist(call: AtenCall, x: Term, y: Term, order: float = 2, mode: int | None = None) -> Term:
    call.lengths.tie(x.shape[-1], y.shape[-1])
    if order == 2 and mode != 2:
        raise Unsayable("it may expand the squares, which cancels; pass compute_mode='donot_use_mm_for_euclid_dist'")
    return norm(call, call.map("{} - {}", x.unsqueeze(-2), y.unsqueeze(-3)), order, -1)


@rules.of("cosine_similarity")
def _cosine_similarity(call: AtenCall, x: Term, y: Term, axis: int = 1, eps: float = 1e-8) -> Term:
    shape = call.lengths.broadcast(x.shape, y.shape)
    x, y = x.broadcast_to(shape), y.broadcast_to(shape)
    units = [call.map("{} / maximum({}, {})", each, norm(call, each, 2, axis, True), eps) for each in (x, y)]
    return call.map("{} * {}", *units).reduce("sum", axis)


@rules.of("scaled_dot_product_attention")
def _attention(
    call: AtenCall,
    query: Term,
    key: Term,
    value: Term,
    mask: Any = None,
    dropout: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Term:
    if dropout:
        raise Unsayable("its dropout is random")
    lengths, rank = call.lengths, max(query.rank, key.rank, value.rank)
    call.multiplies(query)
    lengths.tie(query.shape[-1], key.shape[-1])
    lengths.tie(key.shape[-2], value.shape[-2])
    tensors = [x.reshape([*[1] * (max(rank, 4) - x.rank), *x.shape]) for x in (query, key, value)]
    batch = lengths.broadcast(*(x.shape[:-3] for x in tensors))
    (shared,) = lengths.broadcast(*(x.shape[-3:-2] for x in (tensors[1:] if enable_gqa else tensors)))
    heads = tensors[0].shape[-3] if enable_gqa else shared
    lengths.divided(heads, shared)

    def four_axes(x: Term, *last: Length) -> Term:
        return x.broadcast_to([*batch, *last]).reshape([math.prod(batch), *last])

    q, k, v = (four_axes(x, n, *x.shape[-2:]) for x, n in zip(tensors, (heads, shared, shared), strict=True))
    options = ", is_causal=True" if is_causal else ""
    if scale is not None:
        options += f", scale={scale}"
    if mask is not None:
        mask = four_axes(mask if mask.dtype == "bool" else mask.astype(q.dtype), heads, q.shape[2], k.shape[2])
        options = ", {3}" + options + (", mask_dtype='dtype'" if mask.is_float else "")
    shape = q.with_length(-1, v.shape[-1])
    result = q.then(f"scaled_dot_product_attention({{0}}, {{1}}, {{2}}{options})", k, v, mask, shape=shape)
    return result.reshape([*batch, *shape[1:]][-rank:])
