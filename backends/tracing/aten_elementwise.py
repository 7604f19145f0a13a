"""Rules for ATen's elementwise ops and activations."""

import math
from dataclasses import replace
from typing import Any

from ...spec.dtypes import DTYPES
from .aten import AtenCall, Rule, Rules, is_tensor
from .torch_terms import Term, Unsayable

rules = Rules()

_SAME_NAME = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor lgamma log log10 log1p
    log2 mish reciprocal relu relu6 rsqrt selu sigmoid sin sinh sqrt square tan tanh trunc hardsigmoid hardswish
    log_sigmoid"""
_TEMPLATES = {
    **{name: f"{name}({{}})" for name in _SAME_NAME.split()},
    **{name: f"{name}({{}}, {{}})" for name in ("atan2", "copysign", "hypot", "igamma", "igammac", "logaddexp")},
    **{name: f"{name}({{}}, {{}})" for name in ("nextafter", "bitwise_and", "bitwise_or", "bitwise_xor")},
    **dict.fromkeys(("bitwise_left_shift", "__lshift__"), "bitwise_left_shift({}, {})"),
    **dict.fromkeys(("bitwise_right_shift", "__rshift__"), "bitwise_right_shift({}, {})"),
    **dict.fromkeys(("sign", "sgn"), "sign({})"),
    "bitwise_not": "bitwise_invert({})",
    "neg": "-{}",
    "exp2": "2 ** {}",
    "frac": "{0} - trunc({0})",
    "silu": "{0} * sigmoid({0})",
    "remainder": "{} % {}",
    "floor_divide": "{} // {}",
    "fmod": "where({0} < 0, -(abs({0}) % abs({1})), abs({0}) % abs({1}))",
    "fmax": "where(isnan({0}), {1}, where(isnan({1}), {0}, maximum({0}, {1})))",
    "fmin": "where(isnan({0}), {1}, where(isnan({1}), {0}, minimum({0}, {1})))",
}
_ON_BOOLS = {"mul": "{} & {}", "minimum": "{} & {}", "maximum": "{} | {}"}
_OTHERWISE = {"mul": "{} * {}", "minimum": "minimum({}, {})", "maximum": "maximum({}, {})"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_LOGICAL = {"and": "{} & {}", "or": "{} | {}", "xor": "logical_xor({}, {})", "not": "~{}"}
_TESTS = {
    **{name: f"{name}({{}})" for name in ("isnan", "isinf", "isfinite", "signbit")},
    "isposinf": "{} == inf",
    "isneginf": "{} == -inf",
}


def _plain(template: str, on_bools: str = "") -> Rule:
    return lambda call, *items: call.map(on_bools if on_bools and call.dtype == "bool" else template, *items)


def _comparison(sign: str) -> Rule:
    def rule(call: AtenCall, x: Term, y: Any) -> Term:
        dtype = call.promoted(x, y)
        if x.indices and x.indices.operand and isinstance(y, int) and y < 0 and sign in ("==", "!="):
            call.draft.compared[x.indices.operand] = y
        return call.map(f"{{}} {sign} {{}}", x, y, dtype="int8" if dtype == "bool" else dtype, gives="bool")

    return rule


def _logical(template: str) -> Rule:
    return lambda call, *items: call.map(template, *items, dtype="bool")


def _test(template: str) -> Rule:
    return lambda call, x: call.map(template, x, dtype=x.dtype if x.is_float else "float64", gives="bool")


rules.update({name: _plain(template) for name, template in _TEMPLATES.items()})
rules.update({name: _plain(template, _ON_BOOLS[name]) for name, template in _OTHERWISE.items()})
rules.update({name: _comparison(sign) for name, sign in _COMPARISONS.items()})
rules.update({f"logical_{name}": _logical(template) for name, template in _LOGICAL.items()})
rules.update({name: _test(template) for name, template in _TESTS.items()})


@rules.of("add")
def _add(call: AtenCall, x: Any, y: Any, alpha: Any = 1) -> Term:
    if call.dtype == "bool":
        return call.map("{} | {}", x, y)
    return call.map("{} + {}", x, y) if alpha == 1 else call.map("{} + {} * {}", x, y, alpha)


@rules.of("sub")
def _sub(call: AtenCall, x: Any, y: Any, alpha: Any = 1) -> Term:
    return call.map("{} - {}", x, y) if alpha == 1 else call.map("{} - {} * {}", x, y, alpha)


@rules.of("rsub")
def _rsub(call: AtenCall, x: Any, y: Any, alpha: Any = 1) -> Term:
    return _sub(call, y, x, alpha)


@rules.of("div true_divide")
def _div(call: AtenCall, x: Any, y: Any, rounding_mode: str | None = None) -> Term:
    if rounding_mode == "trunc" and DTYPES[call.dtype].is_integer:
        return call.map("where(({0} < 0) == ({1} < 0), {0} // {1}, -(-{0} // {1}))", x, y)
    return call.map({None: "{} / {}", "floor": "{} // {}", "trunc": "trunc({} / {})"}[rounding_mode], x, y)


@rules.of("pow")
def _pow(call: AtenCall, x: Any, y: Any) -> Term:
    """PyTorch computes these powers so, and so does a kernel."""
    usual = {1: "{}", 2: "{0} * {0}", 3: "{0} * {0} * {0}", 0.5: "sqrt({})", -0.5: "rsqrt({})", -1: "1 / {}"}
    return call.map(usual[y], x) if isinstance(y, int | float) and y in usual else call.map("{} ** {}", x, y)


@rules.of("round")
def _round(call: AtenCall, x: Term, decimals: int = 0) -> Term:
    return call.map("rint({0} * {1}) / {1}", x, 10.0**decimals) if decimals else call.map("rint({})", x)


@rules.of("addcmul")
def _addcmul(call: AtenCall, x: Term, y: Term, z: Term, value: Any = 1) -> Term:
    return call.map("{} + {} * {}", x, y, z) if value == 1 else call.map("{} + {} * {} * {}", x, value, y, z)


@rules.of("addcdiv")
def _addcdiv(call: AtenCall, x: Term, y: Term, z: Term, value: Any = 1) -> Term:
    return call.map("{} + {} * {} / {}", x, value, y, z)


@rules.of("lerp")
def _lerp(call: AtenCall, x: Term, y: Term, weight: Any) -> Term:
    template = "where(abs({2}) < 0.5, {0} + {2} * ({1} - {0}), {1} - ({1} - {0}) * (1 - {2}))"
    if isinstance(weight, int | float):
        template = "{0} + {2} * ({1} - {0})" if abs(weight) < 0.5 else "{1} - ({1} - {0}) * (1 - {2})"
    return call.map(template, x, y, weight)


@rules.of("xlogy")
def _xlogy(call: AtenCall, x: Any, y: Any) -> Term:
    y = y if is_tensor(y) else call.full((), y)
    return call.map("{0} * log(where(({0} == 0) & ({1} == {1}), 1, {1}))", x, y)


def _filtered(result: Term, *sources: Any) -> Term:
    """Indices of which some were replaced by a number are still the argument's."""
    tensors = [x for x in sources if is_tensor(x) and x.constant is None]
    if len(tensors) == 1 and tensors[0].indices and tensors[0].indices.operand and not result.is_float:
        result.indices = replace(tensors[0].indices, is_filtered=True)
    return result


@rules.of("clamp clip clamp_min")
def _clamp(call: AtenCall, x: Term, low: Any = None, high: Any = None) -> Term:
    if low is None or high is None:
        result = call.map("minimum({}, {})", x, high) if low is None else call.map("maximum({}, {})", x, low)
    elif isinstance(low, int | float) and isinstance(high, int | float) and low <= high:
        result = call.map("clip({}, {}, {})", x, low, high)
    else:
        result = call.map("minimum(maximum({}, {}), {})", x, low, high)
    return _filtered(result, x, low, high)


@rules.of("clamp_max")
def _clamp_max(call: AtenCall, x: Term, high: Any) -> Term:
    return _clamp(call, x, None, high)


@rules.of("where")
def where(call: AtenCall, condition: Term, x: Any, y: Any) -> Term:
    both = call.map("", x, y)
    shape = call.lengths.broadcast(condition.shape, both.shape)
    return _filtered(
        condition.astype("bool").then("where({}, {}, {})", *both.args, shape=shape, dtype=call.dtype), x, y
    )


@rules.of("masked_fill")
def _masked_fill(call: AtenCall, x: Term, mask: Term, value: Any) -> Term:
    return where(call, mask, value, x)


@rules.of("nan_to_num")
def _nan_to_num(call: AtenCall, x: Term, nan: Any = None, high: Any = None, low: Any = None) -> Term:
    if not x.is_float:
        return x
    largest = float(DTYPES[x.dtype].max)
    fills = nan or 0.0, largest if high is None else high, -largest if low is None else low
    return call.map("where(isnan({0}), {1}, where({0} == inf, {2}, where({0} == -inf, {3}, {0})))", x, *fills)


@rules.of("gelu")
def _gelu(call: AtenCall, x: Term, approximate: str = "none") -> Term:
    return x.then("gelu({})") if approximate == "none" else x.then("gelu({}, {})", approximate)


@rules.of("hardtanh")
def _hardtanh(call: AtenCall, x: Term, low: Any = -1, high: Any = 1) -> Term:
    return call.map("hardtanh({}, {}, {})" if x.is_float else "clip({}, {}, {})", x, low, high)


@rules.of("leaky_relu")
def _leaky_relu(call: AtenCall, x: Term, slope: Any = 0.01) -> Term:
    return x.then("leaky_relu({}, {})", slope)


@rules.of("elu")
def _elu(call: AtenCall, x: Term, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Term:
    if input_scale != 1:
        return call.map("where({0} > 0, {0}, {1} * expm1({0} * {2})) * {3}", x, alpha, input_scale, scale)
    return x.then("elu({}, {})" if scale == 1 else "elu({}, {}) * {}", alpha, scale)


@rules.of("celu")
def _celu(call: AtenCall, x: Term, alpha: Any = 1.0) -> Term:
    return _elu(call, x, alpha, 1, 1 / alpha)


@rules.of("softplus")
def _softplus(call: AtenCall, x: Term, beta: Any = 1, threshold: Any = 20) -> Term:
    return x.then("softplus({0})" if (beta, threshold) == (1, 20) else "softplus({}, {}, {})", beta, threshold)


@rules.of("threshold")
def _threshold(call: AtenCall, x: Term, threshold: Any, value: Any) -> Term:
    return call.map("where({0} <= {1}, {2}, {0})", x, threshold, value)


@rules.of("hardshrink")
def _hardshrink(call: AtenCall, x: Term, limit: Any = 0.5) -> Term:
    return call.map("where(abs({0}) <= {1}, 0, {0})", x, limit)


@rules.of("softshrink")
def _softshrink(call: AtenCall, x: Term, limit: Any = 0.5) -> Term:
    return call.map("{0} - clip({0}, -{1}, {1})", x, limit)


@rules.of("logit")
def _logit(call: AtenCall, x: Term, eps: float | None = None) -> Term:
    return call.map("log({0} / (1 - {0}))", x if eps is None else _clamp(call, x, eps, 1 - eps))


@rules.of("prelu")
def _prelu(call: AtenCall, x: Term, weight: Term) -> Term:
    slope = weight.along(1, x.rank) if x.rank > 1 and weight.rank else weight
    return call.map("where({0} >= 0, {0}, {0} * {1})", x, slope).reshape(x.shape)


@rules.of("glu")
def _glu(call: AtenCall, x: Term, axis: int = -1) -> Term:
    half = call.lengths.divided(x.shape[axis], 2)
    return x.slice(axis, 0, half).then("{} * sigmoid({})", x.slice(axis, half, 2 * half))


@rules.of("deg2rad")
def _deg2rad(call: AtenCall, x: Term) -> Term:
    return call.map("{} * {}", x, math.pi / 180)


@rules.of("dropout feature_dropout alpha_dropout feature_alpha_dropout")
def _dropout(call: AtenCall, x: Term, chance: float, is_training: bool) -> Term:
    if is_training and chance:
        raise Unsayable("it is random; put the module in eval(), or give it a probability of 0")
    return x
