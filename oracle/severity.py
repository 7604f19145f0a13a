"""How much a failure matters: by the input that causes it, and by the size of its error."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..spec.dtypes import FLOAT32, Array, DType, Shape, dtype_of
from ..spec.literals import widen
from ..spec.severities import SEVERITIES, Severity

SERIOUS, SLIGHT, EDGE = range(len(SEVERITIES))
SMALL_FACTOR = 4
"""Times its limit, up to which an error is slight."""

_DAMAGE = ("crash", "timeout", "guard", "input_changed", "overwritten")
_ORDINARY_UP_TO = 2.0**40
"""And down to its reciprocal. Past these, a cube leaves the range of float32."""
_FEW_ULPS = 8
_TINY = 64
"""Epsilons."""
_FEW_RESULTS = 16
_MOST_LOST = 1 / 32
"""Of a result, for its error to be slight."""


def by_kind(check: str, input_class: str, band: str) -> Severity:
    """From the names alone, for a failure whose values are not known."""
    if check in _DAMAGE and input_class != "invalid":
        return "serious"
    if check == "zero_sign" or input_class in ("invalid", "empty", "large", "subnormal", "infinite", "nan"):
        return "edge"
    return "slight" if band == "slight" else "serious"


def of_call(check: str, form: str, inputs: Iterable[Array]) -> Severity:
    """For a failure that belongs to no one element, such as an exception. `form` is its class of input."""
    return "edge" if check not in _DAMAGE and has_edge(inputs) else by_kind(check, form, "")


def _in_parts(test: Callable[[Array], Array], values: Array) -> Array:
    return test(values.real) | test(values.imag)


def is_edge(values: Array) -> Array:
    """Of inputs. A format of 8 bits or fewer has so few values that each finite one is in everyday use."""
    dtype = dtype_of(values)
    if dtype.kind == "complex":
        return _in_parts(is_edge, values)
    if dtype.kind != "float":
        if dtype.bits < 32:
            return (widen(values) == dtype.min) & (dtype.kind == "signed" and not dtype.is_storage)
        return np.abs(values.astype(np.float64)) >= min(_ORDINARY_UP_TO, dtype.max / 4)
    wide = widen(values)
    size = np.abs(wide)
    low, high = max(dtype.smallest_normal, 1 / _ORDINARY_UP_TO), min(dtype.max / 4, _ORDINARY_UP_TO)
    is_ordinary = np.isfinite(size) if dtype.is_storage else (low <= size) & (size <= high)
    return np.where(size == 0, np.signbit(wide), ~is_ordinary)


def has_edge(inputs: Iterable[Array]) -> bool:
    return any(is_edge(x).any() for x in inputs)


def _is_at_an_end(right: Array) -> Array:
    """Of true results. One that is merely large or small, such as exp(50), comes of ordinary input."""
    dtype = dtype_of(right)
    if dtype.kind == "complex":
        return _in_parts(_is_at_an_end, right)
    if dtype.kind != "float":
        return is_edge(right) & (dtype.bits >= 32)
    return ~(np.abs(widen(right)) <= (dtype.max if dtype.is_storage else dtype.max / 4))


class Scale(NamedTuple):
    """What an error is compared with. It is 1 where the other results say nothing of an element's."""

    results: float = 1
    factors: Array | float = 1
    """Of each element of a pointwise formula, the largest operand, which may multiply a function's error."""


def scale_of(results: Array) -> Scale:
    """For an op that is not pointwise. A few results are too few to tell by."""
    if not dtype_of(results).is_inexact:
        return Scale()
    sizes = np.abs(widen(results))
    return Scale(float(sizes.max(where=np.isfinite(sizes), initial=1 if results.size < _FEW_RESULTS else 0)))


def adds_up(got: Array, right: Array, wrong: Array, shape: Shape) -> Array:
    """Whether each of the `wrong` elements lies in a line, along any axis, whose errors together are not slight.

    Each term that a softmax drops may be tiny beside the largest, and still its row sums to a half.
    """
    sizes, errors = np.abs(widen(right)).astype(np.float64), np.zeros(right.size)
    errors[wrong] = np.abs(widen(got[wrong]) - widen(right[wrong]))
    sizes, errors = (np.where(np.isfinite(x), x, 0).reshape(shape) for x in (sizes, errors))
    found = np.zeros(shape, bool)
    for axis in (None, *range(len(shape))):
        lost, whole = (x.sum(axis, keepdims=True) for x in (errors, sizes))
        is_long = sizes.size >= _FEW_RESULTS * whole.size
        found |= is_long & (lost > _MOST_LOST * np.maximum(whole, 1))
    return found.reshape(-1)[wrong]


def is_slight(errors: Array, right: Array, ulps: Array, limits: Array | float, scale: Scale, dtype: DType) -> Array:
    """Whether each error of a float is one step, a little past its limit in ULP, or tiny beside `scale`."""
    part, size = dtype.component, np.maximum(np.abs(right), scale.results)
    # The second term is what an approximated exp or tanh leaves, however small the results are.
    tiny = np.maximum(min(_TINY * part.eps, 2.0**-8) * size, _TINY * min(part.eps, FLOAT32.eps) * scale.factors)
    is_near_limit = (ulps <= np.maximum(SMALL_FACTOR * limits, limits + _FEW_ULPS)) & (errors <= _MOST_LOST * size)
    return np.isfinite(errors) & ((ulps <= 1.5) | is_near_limit | (errors <= tiny))


def of_elements(got: Array, right: Array, ulps: Array, limits: Array, scale: Scale, at_edge: Array | bool) -> Array:
    """The rank of each wrong element. `at_edge` says where its inputs are."""
    dtype, at_edge = dtype_of(right), at_edge | _is_at_an_end(right)
    if not dtype.is_inexact:
        return np.where(at_edge, EDGE, SERIOUS)
    got, right = widen(got), widen(right)
    if not dtype.is_storage:
        at_edge |= np.maximum(np.abs(got), np.abs(right)) <= dtype.component.smallest_normal
    slight = is_slight(np.abs(got - right), right, ulps, limits, scale, dtype)
    return np.select([at_edge | (got == right), slight], [EDGE, SLIGHT], SERIOUS)
