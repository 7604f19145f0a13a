"""What each elementwise op means: one entry per op, computed wider than the dtype under test."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from ...spec.dtypes import FLOAT64, Array, DType
from ...spec.errors import SpecError
from ...spec.literals import widen
from ...spec.loading.registry import builtin_specs
from ...spec.op import OpSpec
from ...spec.program import COMPARISONS
from ..numerics import arithmetic, integers
from ..numerics.reals import as_real, from_multiprecision, wide_type
from ..sets.accepted import Intervals, Span
from ..sets.kinds import Truth
from . import divisions, erf, gamma, igamma, intrinsics, selections
from .power import power
from .users import user_function


@dataclass(frozen=True)
class Reference:
    wide: Callable[..., Any] | None = None
    """On arrays of `wide_type`, real or complex. May return (values, error) to give an error per element."""
    error: float = 0
    """A bound on the relative error of `wide`, in units of its epsilon."""
    precise: Callable[..., Any] | None = None
    """On mpmath numbers: settles what `wide` leaves open, and confirms a failure."""
    real: Callable[..., Any] | None = None
    """From `arithmetic`; takes the place of `wide` for real floats."""
    integer: Callable[..., Any] | None = None
    """On 64-bit words. Without it, integers are converted to the result's float dtype."""
    also: Callable[..., Intervals] | None = None
    """Widens the accepted set, for an op whose contract has a clause of its own."""
    fast: Callable[..., Span] | None = None
    """From `intrinsics`: what its fast float32 form gives besides."""
    textbook: Callable[..., Sequence[tuple[Array, Array]]] | None = None
    """The products that the textbook complex formula forms."""
    moves: Callable[..., Array] | None = None
    """For an op that only copies or flips bits. It takes arrays of the dtype itself."""
    in_dtype: bool = False
    """`wide` takes arrays of the dtype itself, on whose grid its result depends."""
    turns: Callable[[Array, Array], Array] | None = None
    """Whether it may turn or have a pole between two values, where a spec's `monotonic` cannot list the places."""


def _same(x: Array) -> Array:
    return x


def _cross(x: Array, y: Array) -> list[tuple[Array, Array]]:
    return [(x.real, y.real), (x.imag, y.imag), (x.real, y.imag), (x.imag, y.real)]


def _norm(x: Array) -> list[tuple[Array, Array]]:
    return _cross(x, x)[:2]


def _square(x: Any) -> Any:
    return x * x


def _inverse(x: Any) -> Any:
    return 1 / x


def _in_mpmath(name: str) -> Callable[..., Any]:
    return lambda *numbers: getattr(numbers[0].context, name)(*numbers)


def _elementary(name: str, **more: Any) -> Reference:
    """The C library's functions are within a few ULP, and up to 15 after the hardest range reductions."""
    return Reference(getattr(np, name), 32 if "turns" in more else 4, _in_mpmath(name), **more)


def _exact(function: Callable[..., Any], **more: Any) -> Reference:
    return Reference(function, integer=function, **more)


def _crosses(slope: np.ufunc) -> Callable[[Array, Array], Array]:
    return lambda low, high: (high - low > 1) | (np.signbit(slope(low)) != np.signbit(slope(high)))


def _logaddexp(x: Array, y: Array) -> tuple[Array, Array]:
    top, gap = np.maximum(x, y), np.where(x == y, 0, np.abs(x - y))
    rest = np.log1p(np.exp(-gap))
    error = 2 + np.nan_to_num(rest * (8 + gap) / np.abs(top + rest), nan=0, posinf=2.0**60)
    return top + rest, error.astype(np.float64)


def _precise_logaddexp(x: Any, y: Any) -> Any:
    return max(x, y) + x.context.log1p(x.context.exp(-abs(x - y)))


def _precise_erfc(x: Any) -> Any:
    """mpmath overflows for huge x, where the answer is far below any float."""
    return x.context.erfc(max(-100, min(x, 100)))


def _next_after(x: Array, y: Array) -> Array:
    """Steps the bits, which count upwards with the size."""
    wide_x, wide_y, bits = widen(x), widen(y), x.view(f"i{x.itemsize}")
    from_zero = np.where(wide_x == 0, np.copysign(0.0, wide_y).astype(x.dtype).view(bits.dtype), bits)
    is_outward = (wide_x == 0) | ((wide_x < wide_y) == (wide_x > 0))
    stepped = widen(np.where(is_outward, from_zero + 1, bits - 1).view(x.dtype))
    return np.where(np.isnan(wide_x) | np.isnan(wide_y), np.nan, np.where(wide_x == wide_y, wide_y, stepped))


REFERENCES: dict[str, Reference] = {
    "identity": Reference(_same, integer=_same),
    "floor": Reference(np.floor, integer=_same),
    "round": Reference(lambda x: np.copysign(_nearest_even(np.abs(x)), x), integer=_same),
    "negative": Reference(np.negative, integer=lambda x: ~x + 1),
    "add": Reference(real=arithmetic.total, integer=np.add),
    "subtract": Reference(real=lambda dtype, x, y: arithmetic.total(dtype, x, -y), integer=np.subtract),
    "multiply": Reference(np.multiply, 2, operator.mul, arithmetic.product, np.multiply, textbook=_cross),
    "square": Reference(
        _square, 2, _square, lambda dtype, x: arithmetic.product(dtype, x, x), _square,
        textbook=lambda x: [*_cross(x, x), (2 * x.real, x.imag)],
    ),
    "divide": Reference(
        np.divide, 4, operator.truediv, arithmetic.quotient, fast=intrinsics.divide,
        textbook=lambda x, y: [*_cross(x, y), *_norm(y)],
    ),
    "reciprocal": Reference(
        _inverse, 4, _inverse, lambda dtype, x: arithmetic.quotient(dtype, np.ones_like(x), x),
        fast=intrinsics.reciprocal, textbook=_norm,
    ),
    "sqrt": Reference(np.sqrt, 4, _in_mpmath("sqrt"), arithmetic.root, textbook=_norm),
    "remainder": Reference(real=arithmetic.remainder, integer=integers.remainder, also=divisions.remainder),
    "floor_divide": Reference(
        real=arithmetic.floor_quotient, integer=integers.floor_quotient, also=divisions.floor_divide
    ),
    "pow": Reference(power, 2, operator.pow, integer=integers.power, fast=intrinsics.power),
    "igamma": Reference(igamma.estimate, precise=igamma.precise),
    "igammac": Reference(partial(igamma.estimate, upper=True), precise=partial(igamma.precise, upper=True)),
    **{name: _elementary(name) for name in ("exp", "expm1", "log", "log1p", "log10", "hypot", "sinh", "cosh", "tanh")},
    **{name: _elementary(name) for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    "sin": _elementary("sin", turns=_crosses(np.cos)),
    "cos": _elementary("cos", turns=_crosses(np.sin)),
    "tan": _elementary("tan", turns=_crosses(np.cos)),
    "log2": Reference(np.log2, 4, lambda x: x.context.log(x, 2)),
    "logaddexp": Reference(_logaddexp, precise=_precise_logaddexp),
    "rsqrt": Reference(lambda x: 1 / np.sqrt(x), 2, lambda x: 1 / x.context.sqrt(x)),
    "sigmoid": Reference(lambda x: 1 / (1 + np.exp(-x)), 6, lambda x: 1 / (1 + x.context.exp(-x))),
    "erf": Reference(erf.erf, precise=_in_mpmath("erf")),
    "erfc": Reference(erf.erfc, precise=_precise_erfc),
    "lgamma": Reference(
        gamma.lgamma, precise=lambda x: x.context.loggamma(x).real,
        turns=lambda low, high: (low < 0) | ((low < 1.4617) & (high > 1.4616)),
    ),
    "ceil": Reference(lambda x: -np.floor(-x), integer=_same),
    "trunc": Reference(lambda x: np.copysign(np.floor(np.abs(x)), x), integer=_same),
    "nextafter": Reference(_next_after, in_dtype=True),
    **{name: _exact(getattr(np, name)) for name in (*COMPARISONS, "abs", "copysign", "signbit")},
    "isnan": _exact(lambda x: x != x),
    "isinf": _exact(lambda x: np.abs(x) == np.inf),
    "isfinite": _exact(lambda x: np.abs(x) < np.inf),
    "sign": _exact(np.sign, also=selections.sign),
    "maximum": _exact(lambda x, y: np.where((x > y) | (x != x), x, y), also=selections.ties),
    "minimum": _exact(lambda x, y: np.where((x < y) | (x != x), x, y), also=selections.ties),
    "clip": _exact(lambda x, low, high: np.maximum(low, np.minimum(x, high)), also=selections.ties),
    **dict.fromkeys(("logical_and", "bitwise_and"), _exact(operator.and_)),
    **dict.fromkeys(("logical_or", "bitwise_or"), _exact(operator.or_)),
    **dict.fromkeys(("logical_xor", "bitwise_xor"), _exact(operator.xor)),
    "logical_not": _exact(lambda x: x == 0),
    "bitwise_invert": Reference(moves=np.invert),
    "bitwise_left_shift": Reference(integer=lambda x, y: x * (np.ones_like(x) << y)),
    "bitwise_right_shift": Reference(integer=operator.rshift),
    "where": Reference(moves=np.where),
    "positive": Reference(moves=_same),
    "conj": Reference(moves=lambda x: np.conj(x) if x.dtype.kind == "c" else x),
    "real": Reference(moves=lambda x: np.ascontiguousarray(x.real)),
    "imag": Reference(moves=lambda x: np.ascontiguousarray(x.imag)),
}  # fmt: skip
REFERENCES["assign"] = Reference(lambda ref, value: value, integer=lambda ref, value: value)


def _nearest_even(size: Array) -> Array:
    below = np.floor(size)
    excess = size - below
    return below + ((excess > 0.5) | ((excess == 0.5) & (np.floor(below / 2) * 2 != below)))


_BY_COMPONENT = ("floor", "ceil", "trunc", "round")
"""These have a meaning for complex numbers, though the built-in ops take none."""
USER_ERROR = 16
"""A user's reference may be off by this many epsilons of the type that it returns."""


@cache
def reference_of(spec: OpSpec) -> Reference:
    if isinstance(spec.reference, str):
        return REFERENCES[spec.reference] if spec.is_builtin else _inherited(spec, spec.reference)
    function = user_function(spec, spec.reference)
    return Reference(function, 0 if spec.accuracy.kind == "exact" else USER_ERROR, integer=function)


def _inherited(spec: OpSpec, name: str) -> Reference:
    """For a user's op that is `like` a built-in one. Its own attributes do not change the true values."""

    def refusal(what: str) -> SpecError:
        cause = f"{spec.name} is like {name}, which has no true values {what}; give it a 'reference' or a 'formula'"
        return SpecError(spec.file, spec.line, cause)

    if name not in REFERENCES or not spec.is_elementwise:
        raise refusal(f"for 'shape: {spec.shape}'")
    reference, parent = REFERENCES[name], builtin_specs()[name]
    if len(spec.fixed_dtypes) != len(parent.fixed_dtypes):
        raise refusal("for these operands")
    for dtype, results in spec.results.items():
        for result in results:
            if not _has_values(reference, parent, dtype, result):
                raise refusal(f"in {result} for {dtype} operands")

    def without_attributes(function: Callable[..., Any] | None) -> Callable[..., Any] | None:
        return function and (lambda *operands, **_: function(*operands))

    return replace(reference, wide=without_attributes(reference.wide), integer=without_attributes(reference.integer))


def _has_values(reference: Reference, parent: OpSpec, dtype: DType, result: DType) -> bool:
    if reference.moves:  # It keeps the operands' bits, so the result's dtype is not free.
        return result in parent.results.get(dtype, ())
    if not dtype.is_inexact and not result.is_inexact:
        return bool(reference.integer)
    if not result.is_inexact and not reference.wide:
        return False
    computed_in = dtype if dtype.is_inexact else result
    if result.is_inexact and result.kind != computed_in.kind:
        return False
    return parent.name in _BY_COMPONENT or any(each.kind == computed_in.kind for each in parent.dtypes)


def wide_values(
    reference: Reference, dtype: DType, operands: Sequence[Array], attrs: Mapping[str, Any]
) -> tuple[Array, Array | None]:
    """Flat values from `reference.wide`, and the bound on their relative error."""
    assert reference.wide
    wide = np.result_type(wide_type(dtype), np.complex64) if operands[0].dtype.kind == "c" else wide_type(dtype)
    values = reference.wide(*(operand.astype(wide, copy=False) for operand in operands), **attrs)
    values, error = values if isinstance(values, tuple) else (values, reference.error or None)
    values = values.reshape(-1)
    if error is None or values.dtype.kind not in "fc":
        return values, None
    error = np.asarray(error * _epsilon(values.dtype))
    # One bound for all is repeated with a stride of 0, as `np.broadcast_to` would, but sooner.
    return values, error.reshape(-1) if error.ndim else np.ndarray(values.shape, error.dtype, error.tobytes(), 0, (0,))


@cache
def _epsilon(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype).eps)


def true_values(
    reference: Reference, dtype: DType, operands: Sequence[Array], attrs: Mapping[str, Any], precise: bool
) -> Truth:
    """For float64 `operands`. With `precise`, whatever has an error bound is redone in mpmath."""
    if reference.real:
        return Truth(reference.real(dtype, *operands))
    values, error = wide_values(reference, dtype, operands, attrs)
    if values.dtype == object:
        return Truth(from_multiprecision(values, dtype))
    truth = Truth(as_real(values, dtype), error)
    if not (precise and reference.precise and error is not None):
        return truth
    regular = np.isfinite(values) & (values != 0) & np.logical_and.reduce([np.isfinite(x) & (x != 0) for x in operands])
    exact = from_multiprecision(precise_values(reference, [operand[regular] for operand in operands]), dtype)
    merged = {name: np.array(part) for name, part in vars(truth.value).items()}
    for name, part in vars(exact).items():
        merged[name][regular] = part
    return Truth(type(exact)(**merged))


def precise_values(reference: Reference, operands: Sequence[Array]) -> list[Any]:
    import mpmath

    assert reference.precise
    # Enough for a sum of two float64 products to be exact, however far apart they are.
    with mpmath.workprec(4400 if operands[0].dtype.kind == "c" else 4 * FLOAT64.precision):
        rows = zip(*(operand.tolist() for operand in operands), strict=True)
        return [reference.precise(*map(mpmath.mpmathify, row)) for row in rows]
