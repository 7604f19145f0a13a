"""What each elementwise op means: one entry per op, computed wider than the dtype under test."""

import importlib.util
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..spec.dtypes import FLOAT64, Array, DType
from ..spec.errors import SpecError
from ..spec.op import FileReference, OpSpec
from . import arithmetic, divisions, igamma, integers
from .accepted import Intervals
from .kinds import Truth
from .reals import as_real, from_multiprecision, wide_type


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
    textbook: Callable[..., Sequence[tuple[Array, Array]]] | None = None
    """The products that the textbook complex formula forms."""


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


def _power(x: Array, y: Array) -> Array:
    """The sign is worked out here, because glibc's powl(-inf, -2^63) is infinite."""
    size = np.abs(x) ** y
    negative = np.flatnonzero(np.signbit(x))
    x, y = x[negative].astype(np.float64), y[negative].astype(np.float64)
    whole, even = np.floor(y) == y, np.floor(y / 2) * 2 == y
    size[negative] *= np.where(whole, np.where(even, 1, -1), np.where((x == 0) | np.isinf(x), 1, np.nan))
    return size


def _precise_root(x: Any) -> Any:
    return x.context.sqrt(x)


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
        np.divide, 4, operator.truediv, arithmetic.quotient, textbook=lambda x, y: [*_cross(x, y), *_norm(y)]
    ),
    "reciprocal": Reference(
        _inverse, 4, _inverse, lambda dtype, x: arithmetic.quotient(dtype, np.ones_like(x), x), textbook=_norm
    ),
    "sqrt": Reference(np.sqrt, 4, _precise_root, arithmetic.root, textbook=_norm),
    "remainder": Reference(real=arithmetic.remainder, integer=integers.remainder, also=divisions.remainder),
    "floor_divide": Reference(
        real=arithmetic.floor_quotient, integer=integers.floor_quotient, also=divisions.floor_divide
    ),
    "pow": Reference(_power, 2, operator.pow, integer=integers.power),
    "igamma": Reference(igamma.estimate, precise=igamma.precise),
}  # fmt: skip
REFERENCES["assign"] = Reference(lambda ref, value: value, integer=lambda ref, value: value)


def _nearest_even(size: Array) -> Array:
    below = np.floor(size)
    excess = size - below
    return below + ((excess > 0.5) | ((excess == 0.5) & (np.floor(below / 2) * 2 != below)))


USER_ERROR = 16
"""A user's reference may be off by this many epsilons of the type that it returns."""


@cache
def reference_of(spec: OpSpec) -> Reference:
    if isinstance(spec.reference, str):
        return REFERENCES[spec.reference]
    function = _user_function(spec, spec.reference)
    return Reference(function, 0 if spec.accuracy.kind == "exact" else USER_ERROR, integer=function)


def _user_function(spec: OpSpec, reference: FileReference) -> Callable[..., Array]:
    def blame(what: str) -> SpecError:
        return SpecError(spec.file, spec.line, f"the reference {reference.file.name}:{reference.function} {what}")

    loader = importlib.util.spec_from_file_location(f"opconform_reference_{spec.name}", reference.file)
    assert loader and loader.loader
    module = sys.modules[loader.name] = importlib.util.module_from_spec(loader)
    sys.path.append(str(reference.file.parent))
    try:
        loader.loader.exec_module(module)
        function = getattr(module, reference.function)
    except (Exception, SystemExit) as error:
        raise blame(f"cannot be loaded: {type(error).__name__}: {error}") from None

    def call(*operands: Array, **attrs: Any) -> Array:
        try:
            try:
                result = np.asarray(function(*(operand.copy() for operand in operands), **attrs))
            except TypeError:  # Much of SciPy has no long double loop.
                narrower = [o.astype({"f": float, "c": complex}.get(o.dtype.kind, o.dtype)) for o in operands]
                result = np.asarray(function(*narrower, **attrs))
        except (Exception, SystemExit) as error:
            raise blame(f"raised {type(error).__name__}: {error}") from None
        if result.dtype.kind not in "biufcO" or (spec.is_elementwise and result.shape != operands[0].shape):
            raise blame(f"returned {result.dtype} of shape {result.shape} for inputs of shape {operands[0].shape}")
        return result

    return call


def wide_values(
    reference: Reference, dtype: DType, operands: Sequence[Array], attrs: Mapping[str, Any]
) -> tuple[Array, Array | None]:
    """Flat values from `reference.wide`, and the bound on their relative error."""
    assert reference.wide
    values = reference.wide(*(operand.astype(wide_type(dtype), copy=False) for operand in operands), **attrs)
    values, error = values if isinstance(values, tuple) else (values, reference.error or None)
    values = values.reshape(-1)
    if error is None or values.dtype.kind not in "fc":
        return values, None
    return values, np.broadcast_to(error * float(np.finfo(values.dtype).eps), values.shape)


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
    regular = np.isfinite(values) & np.logical_and.reduce([np.isfinite(x) & (x != 0) for x in operands])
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
