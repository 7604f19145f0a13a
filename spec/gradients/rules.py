"""The derivative of each op, as formulas. `g` is the gradient of the result `r`, and `x`, `y`, `z` are the operands.

A rule reads the result wherever frameworks do, so that the oracle admits a kernel that saved it rounded. It also
computes and keeps whatever may overflow in theirs, so that `finite_inputs` leaves such cases out. `kink` marks a
comparison that may go either way at equality, so that any subgradient passes.
"""

from collections.abc import Mapping

_BELL = "2 / pi ** 0.5 * exp(-x * x)"
_TWO_STEPS = " * 3 / 3"
"""They only round, for a library that takes more steps than the rule does."""
_SHARE = "g * exp(minimum({}, 0) - (r - maximum(x, y)))" + _TWO_STEPS
"""It is exp(x - r), as JAX has it, and it rounds x - y, as PyTorch's 1 / (1 + exp(y - x)) does."""

ELEMENTWISE: Mapping[str, tuple[str, ...]] = {
    **dict.fromkeys(("identity", "positive", "conj", "real"), ("g",)),
    "negative": ("-g",),
    "add": ("g", "g"),
    "subtract": ("g", "-g"),
    "multiply": ("g * y", "g * x"),
    "divide": ("g / y", "-g * r / y"),
    "square": ("g * 2 * x",),
    "reciprocal": ("-g * (r * r)",),
    "sqrt": ("g / (2 * r)",),
    "rsqrt": ("-0.5 * g * (r * r * r)",),
    "pow": ("g * (y * x ** (y - 1))", "g * (r * log(x))"),
    "hypot": ("g * x / r" + _TWO_STEPS, "g * y / r" + _TWO_STEPS),  # JAX differentiates its scaled form.
    "remainder": ("g", "-g * (x // y)"),
    "exp": ("g * r",),
    "expm1": ("g * (r + 1)",),
    "log": ("g / x",),
    "log2": ("g / (x * 0.6931471805599453)",),
    "log10": ("g / (x * 2.302585092994046)",),
    "log1p": ("g / (1 + x)",),
    "logaddexp": (_SHARE.format("x - y"), _SHARE.format("y - x")),
    "sigmoid": ("g * r * (1 - r)",),
    "sinh": ("g * cosh(x)",),
    "cosh": ("g * sinh(x)",),
    "tanh": ("g * (1 - r * r)",),
    "asinh": ("g * rsqrt(x * x + 1)",),
    "acosh": ("g * rsqrt(x * x - 1)",),
    "atanh": ("g / (1 - x * x)" + _TWO_STEPS,),  # JAX divides by 1 - x and by 1 + x.
    "sin": ("g * cos(x)",),
    "cos": ("-g * sin(x)",),
    "tan": ("g * (1 + r * r)",),
    "asin": ("g * rsqrt(1 - x * x)",),
    "acos": ("-g * rsqrt(1 - x * x)",),
    "atan": ("g / (1 + x * x)",),
    "atan2": ("g * y / (x * x + y * y)", "-g * x / (x * x + y * y)"),
    "erf": (f"g * ({_BELL})",),
    "erfc": (f"-g * ({_BELL})",),
    "abs": ("where(kink(x >= 0), g, -g)",),
    "copysign": ("where(kink(x >= 0), g, -g) * copysign(1, y)", ""),
    "maximum": ("where(kink(x >= y), g, 0)", "where(kink(x >= y), 0, g)"),
    "minimum": ("where(kink(x <= y), g, 0)", "where(kink(x <= y), 0, g)"),
    "clip": (
        "where(kink(x >= y) & kink(x <= z), g, 0)",
        "where(kink(x < y) & kink(y <= z), g, 0)",
        "where(kink(x > z) | kink(y > z), g, 0)",
    ),
}
"""One for each operand; an empty one is zero."""
STEPS = ("floor", "ceil", "round", "rint", "trunc", "sign", "floor_divide", "imag")
"""These pass no gradient on."""

_EXTREME = """
wins = kink(x == r)
return where(wins, (g.astype(wide) / maximum(sum(wins.astype(wide), axis, True), 1)).astype(x.dtype), 0)
"""
REDUCTIONS: Mapping[str, str] = {
    "plus": "spread(g, x)",
    "mean": "spread((g.astype(wide) / count).astype(x.dtype), x)",
    "variance": "(g.astype(wide) * 2 / (count - correction)).astype(x.dtype) * (x - mean(x, axis, True))",
    "larger": _EXTREME,
    "smaller": _EXTREME,
    "times": """
zero = (x == 0).astype(int64)
others = where(x == 0, 1, x)
return g * prod(others, axis, True) / others * (sum(zero, axis, True) == zero).astype(x.dtype)
""",
}
"""By how the op combines its terms. Here `g` and `r` keep the reduced axes, and `wide` is float32 or wider."""

SCANS: Mapping[str, str] = {
    "plus": "reversed_sums(g, axis)",
    "times": """
zeros = cumulative_sum((x == 0).astype(int64), axis)
is_first = (zeros == 1) & (x == 0)
before = reversed_sums(g * r, axis) / where(x == 0, 1, x)
at_first = reversed_sums(g * cumulative_prod(where(is_first, 1, x), axis), axis)
return where(zeros == 0, before, where(is_first, at_first, 0))
""",
}

SORT = """
places = argsort(argsort(x, axis, descending, stable), axis)
return take_along_axis(concat([g, slice(zeros_like(x), y, None, axis=axis)], axis), places, axis)
"""
"""A gather, since the places of equal values are open, and the oracle cannot scatter to such."""

AS_MATRICES = """
gap = g[None].shape[-2] - x.shape[-1]
is_matrix = 1 // (1 + gap * gap)
batch = sum(zeros_like(g[None]), (-2, -1), True)
return reshape_like(g, batch + broadcast_to(astype(0, g.dtype), (x.shape[-1], 1 + is_matrix * (g.shape[-1] - 1))))
"""
"""The right operand of `x @ g`, with a vector as one column. A program knows no ranks, so lengths tell them apart."""
AS_THEIR_PRODUCT = "reshape_like(g, sum(zeros_like(x), -1, True) + sum(zeros_like(y), -2, True))"

SOFTMAX = "r * (g - sum(g * r, axis, True))"
LOG_SUM_EXP = "g * exp(x - r)"
LOGISTIC = "-g * r * (1 - r)"
"""For exp(x) over its sum, the logarithm of that sum, and 1 / (1 + exp(x)). Kernels differentiate each as one step."""

SHIFTED_LOG_SUM_EXP = "g * exp(x - minimum(maximum(total - shift, r - abs(r)), r + abs(r)))"
"""For `total = r + shift`, where `x` is less that shift. PyTorch reads `total`, which rounding moves by `r` at most."""
ATTENTION = "r * (g - sum(y * z, -1, True))"
"""For a softmax whose one use is `z = r @ v`, with the gradient `y`. Flash attention takes its sum from the rounded
`z`, which errs more than SOFTMAX does wherever `y` and `v` cancel."""

SOFTPLUS = "g * exp(minimum(x, 0) - minimum(abs(r - corner), 2 * rest))" + _TWO_STEPS
"""For `r = corner + rest`, which are maximum(x, 0) and log1p(exp(-abs(x))), whose kinks cancel.

It is exp(x - r), as JAX has it, written so that it stays tight for a large x: rounding moves `r` by `rest` at most.
PyTorch takes the sigmoid of x.
"""

USES = (
    "add", "subtract", "multiply", "divide", "negative", "floor_divide", "pow", "exp", "log", "rsqrt", "sin", "cos",
    "sinh", "cosh", "copysign", "abs", "maximum", "minimum", "sum", "mean", "prod", "cumulative_sum",
    "cumulative_prod", "matmul", "gather_nd", "scatter_non_aliasing_add", "expand_to", "take_along", "sort_axis",
)  # fmt: skip
"""The ops and claimed primitives that a backward pass may hold besides those of the forward pass."""
