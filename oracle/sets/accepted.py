"""Accepted sets: for each element of a flattened result, the values that a correct kernel may return."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.literals import show_number, widen
from ..numerics.reals import Float64Real, Real, spacing

Span = tuple[Array, Array]
"""float64 bounds in the order -inf < -0 < +0 < inf < NaN. Empty where the low bound is above the high one."""


def span_where(applies: Array, low: Array | float, high: Array | float) -> Span:
    if isinstance(low, np.ndarray) and isinstance(high, np.ndarray) and low.shape == applies.shape and applies.all():
        return low, high
    return np.where(applies, low, np.inf), np.where(applies, high, -np.inf)


def anything_where(applies: Array) -> Span:
    return span_where(applies, -np.inf, np.nan)


def either_zero(low: Array, high: Array) -> Span:
    return -(0.0 - low), high + 0.0


def ordinals(values: Array) -> Array:
    is_nan = np.isnan(values)
    bits = (np.where(is_nan, np.nan, values) if is_nan.any() else values).view(np.int64)
    return bits ^ ((bits >> 63) & np.int64(2**63 - 1))


@dataclass(frozen=True)
class Allowed:
    """One element's set as plain numbers, for messages and reproducers."""

    words: str
    spans: tuple[tuple[float, float], ...] = ()
    imaginary_spans: tuple[tuple[float, float], ...] = ()
    disc: tuple[complex, float] | None = None


class Accepted(ABC):
    dtype: DType
    best: Array
    """The true value rounded once to the dtype. It is always in the set."""

    @abstractmethod
    def holds(self, got: Array, at: Array) -> Array:
        """Whether each value in `got` is in the set of the element `at` the same position."""

    @abstractmethod
    def decisive(self) -> Array:
        """Whether each set refuses both zero and twice the true value, or pins down a special value."""

    @abstractmethod
    def errors(self, got: Array, at: Array) -> Array:
        """Distances from the true values in ULP; infinite between a number and a NaN or infinity."""

    @abstractmethod
    def limits(self, at: Array) -> Array:
        """The largest error in ULP that each set holds. A NaN that it holds beside its numbers does not count."""

    @abstractmethod
    def allowed(self, index: int) -> Allowed: ...

    def differs(self, got: Array) -> Array:
        """Where `got` is not bit for bit the best value; only those elements need a closer look."""
        if self.dtype.kind == "bool":
            return (got.view(np.uint8) != 0) != self.best
        differs = got.view(self.dtype.unsigned) != self.best.view(self.dtype.unsigned)
        return differs.view(np.uint16) != 0 if self.dtype.kind == "complex" else differs

    def differing(self, got: Array) -> Array:
        return np.flatnonzero(self.differs(got))


@dataclass(frozen=True)
class Intervals(Accepted):
    """The best value, any NaN if that is a NaN, and whatever lies in one of the spans."""

    dtype: DType
    best: Array
    spans: Sequence[Span] = ()
    truth: Real | None = None
    """The unrounded value, where it can differ from the best one."""
    rival: Array | None = None
    """A second right answer, for an op that has two. Errors count from the nearer one."""

    def also(self, *spans: Span) -> "Intervals":
        return replace(self, spans=(*self.spans, *spans))

    def __getitem__(self, index: Array) -> "Intervals":
        spans = [(low[index], high[index]) for low, high in self.spans]
        truth, rival = (None if part is None else part[index] for part in (self.truth, self.rival))
        return Intervals(self.dtype, self.best[index], spans, truth, rival)  # type: ignore[arg-type]

    def every_span(self) -> list[Span]:
        best = widen(self.best)
        return [(best, best), *self.spans]

    def holds(self, got: Array, at: Array) -> Array:
        if self.dtype.kind != "float":
            return widen(got.astype(self.dtype.numpy)) == widen(self.best[at])
        got, inside = widen(got), np.zeros(at.size, bool)
        for low, high in self.spans:
            inside |= (low[at] <= got) & (got <= high[at])
        # Comparing floats says nothing of a NaN, or of a zero's sign.
        if (unsure := np.flatnonzero(~inside | (got == 0))).size:
            inside[unsure] = self._holds_by_order(got[unsure], at[unsure])
        return inside

    def _holds_by_order(self, got: Array, at: Array) -> Array:
        place = ordinals(got)
        inside = place == ordinals(widen(self.best[at]))
        for low, high in self.spans:
            inside |= (ordinals(low[at]) <= place) & (place <= ordinals(high[at]))
        return inside

    def decisive(self) -> Array:
        return self._decisive

    @cached_property
    def _decisive(self) -> Array:
        loose = np.zeros(self.best.size, bool)
        if self.spans:
            best = widen(self.best)
            special, twice = ~np.isfinite(best) | (best == 0), 2 * best
            for low, high in self.spans:
                high = np.fmin(high, np.inf)
                covers = ((low <= 0) & (high >= 0)) | ((low <= twice) & (twice <= high))
                loose |= (special & (low < high)) | (~special & covers)
        return ~loose

    def errors(self, got: Array, at: Array) -> Array:
        best = self.best[at]
        if self.dtype.kind != "float":
            got, best = widen(got), widen(best)
            larger, smaller = np.maximum(got, best), np.minimum(got, best)
            return (larger.astype(np.uint64) - smaller.astype(np.uint64)).astype(np.float64)
        got, best = widen(got), widen(best)
        if self.truth is None:
            distance = np.abs(got - best) / spacing(best, self.dtype)
        else:
            distance = self.truth[at].ulps_from(got, self.dtype)
        # Below a power of two the floats are twice as close.
        is_power = (Float64Real(best) if self.truth is None else self.truth[at]).is_power(self.dtype)
        if is_power.any():
            distance = np.where(is_power & (got * np.sign(best) < np.abs(best)), 2 * distance, distance)
        if self.rival is not None:
            distance = np.fmin(distance, np.abs(got - self.rival[at]) / spacing(self.rival[at], self.dtype))
        if np.isfinite(distance).all() and np.isfinite(best).all():
            return distance
        same_special = ~np.isfinite(best) & ((got == best) | (np.isnan(got) & np.isnan(best)))
        return np.where(same_special, 0.0, np.where(np.isnan(distance), np.inf, distance))

    def limits(self, at: Array) -> Array:
        widest = np.full(at.size, 0.0 if self.truth is None else 0.5)
        for low, high in self.spans:
            low, high = low[at], high[at]
            reach = np.maximum(self.errors(low, at), self.errors(high, at))
            widest = np.where((low > high) | np.isnan(low), widest, np.maximum(widest, reach))
        return widest

    def allowed(self, index: int) -> Allowed:
        if self.dtype.kind != "float":
            value = int(self.best[index])
            return Allowed(show_number(value, self.dtype), ((value, value),))
        bounds = np.array([[float(self.best[index])] * 2, *([lo[index], hi[index]] for lo, hi in self.spans)])
        merged: list[list[int]] = []
        values = dict(zip(ordinals(bounds).ravel().tolist(), bounds.ravel().tolist(), strict=True))
        for low, high in sorted(ordinals(bounds).tolist()):
            if low <= high and merged and low <= merged[-1][1] + 1:
                merged[-1][1] = max(merged[-1][1], high)
            elif low <= high:
                merged.append([low, high])
        spans = tuple((values[low], values[high]) for low, high in merged)
        return Allowed(" or ".join(self._in_words(*span) for span in spans), spans)

    def _in_words(self, low: float, high: float) -> str:
        if low == -np.inf and np.isnan(high):
            return "anything"
        first, last = show_number(low, self.dtype), show_number(high, self.dtype)
        return first if first == last else "0.0 or -0.0" if low == high else f"{first} to {last}"


@dataclass(frozen=True)
class Ranges(Accepted):
    """Integers or booleans from `low` to `high`, where a program derives them from floats that rounding moves."""

    dtype: DType
    best: Array
    low: Array
    high: Array

    def holds(self, got: Array, at: Array) -> Array:
        return (widen(self.low[at]) <= widen(got)) & (widen(got) <= widen(self.high[at]))

    def decisive(self) -> Array:
        return self.low == self.high

    def errors(self, got: Array, at: Array) -> Array:
        return Intervals(self.dtype, self.best).errors(got, at)

    def limits(self, at: Array) -> Array:
        return np.maximum(self.errors(self.low[at], at), self.errors(self.high[at], at))

    def allowed(self, index: int) -> Allowed:
        ends = int(self.low[index]), int(self.high[index])
        return Allowed(" to ".join(show_number(end, self.dtype) for end in dict.fromkeys(ends)), (ends,))


class Components(Accepted):
    """Complex values whose real and imaginary parts are judged apart."""

    def __init__(self, dtype: DType, real: Accepted, imaginary: Accepted) -> None:
        self.dtype, self.real, self.imaginary = dtype, real, imaginary
        self.best = np.empty(real.best.size, dtype.numpy)
        self.best.real, self.best.imag = real.best, imaginary.best

    def holds(self, got: Array, at: Array) -> Array:
        return self.real.holds(got.real, at) & self.imaginary.holds(got.imag, at)

    def decisive(self) -> Array:
        return self.real.decisive() & self.imaginary.decisive()

    def errors(self, got: Array, at: Array) -> Array:
        return np.maximum(self.real.errors(got.real, at), self.imaginary.errors(got.imag, at))

    def limits(self, at: Array) -> Array:
        return np.maximum(self.real.limits(at), self.imaginary.limits(at))

    def allowed(self, index: int) -> Allowed:
        real, imaginary = self.real.allowed(index), self.imaginary.allowed(index)
        return Allowed(f"real part {real.words}, imaginary part {imaginary.words}", real.spans, imaginary.spans)


@dataclass(frozen=True)
class Discs(Accepted):
    """Complex values within a radius of the true value; anything where the radius is infinite."""

    dtype: DType
    best: Array
    centre: Array
    ulp: Array
    """One ULP of the true value's norm."""
    radius: Array
    """In ULP."""

    def holds(self, got: Array, at: Array) -> Array:
        radius = self.radius[at]
        inside = radius == np.inf
        bounded = np.flatnonzero(~inside)  # The others have the NaNs and infinities, on which long doubles are slow.
        inside[bounded] = self.errors(got[bounded], at[bounded]) <= radius[bounded]
        return inside

    def decisive(self) -> Array:
        return (np.abs(self.best) > self.radius * self.ulp) | ((self.best == 0) & np.isfinite(self.radius))

    def errors(self, got: Array, at: Array) -> Array:
        gap, ulp = got - self.centre.take(at), self.ulp.take(at)
        parts = np.empty(at.size, np.complex128)
        parts.real, parts.imag = np.real(gap) / ulp, np.imag(gap) / ulp
        return np.fmin(np.abs(parts), np.inf)

    def limits(self, at: Array) -> Array:
        return self.radius[at]

    def allowed(self, index: int) -> Allowed:
        centre, radius = complex(self.centre[index]), float(self.radius[index])
        words = f"within {radius:.3g} ULP, by norm, of {show_number(self.best[index], self.dtype)}"
        # A script has no wider type for the centre, so the radius makes up for rounding it.
        slack = float(abs(self.centre[index] - centre))
        return Allowed(words, disc=(centre, radius * float(self.ulp[index]) + slack))


@dataclass(frozen=True)
class AnyWriter(Accepted):
    """A scatter in which any of the updates to an element may be the one that stays."""

    dtype: DType
    best: Array
    targets: Array
    """The flat element that each update writes."""
    updates: Accepted

    def holds(self, got: Array, at: Array) -> Array:
        position = np.full(self.best.size, -1)
        position[at] = np.arange(at.size)
        writers = np.flatnonzero(position[self.targets] >= 0)
        asked = position[self.targets[writers]]
        inside = np.zeros(at.size, bool)
        inside[asked[self.updates.holds(got[asked], writers)]] = True
        return inside

    def decisive(self) -> Array:
        decisive = np.ones(self.best.size, bool)
        decisive[self.targets[~self.updates.decisive()]] = False
        return decisive

    def errors(self, got: Array, at: Array) -> Array:
        return np.where(self.holds(got, at), 0.0, exactly(self.dtype, self.best).errors(got, at))

    def limits(self, at: Array) -> Array:
        return np.zeros(at.size)

    def allowed(self, index: int) -> Allowed:
        writers = np.flatnonzero(self.targets == index)
        _, distinct = np.unique(self.updates.best[writers].view(f"V{self.dtype.bits // 8}"), return_index=True)
        each = [self.updates.allowed(int(writer)) for writer in writers[distinct]]
        words = " or ".join(one.words for one in each[:4]) + (" or another update" if each[4:] else "")
        spans = tuple(span for one in each for span in one.spans)
        return Allowed(words, spans, tuple(span for one in each for span in one.imaginary_spans))


class Overlay(Accepted):
    """One set for the `touched` elements of a scatter, and another for the rest."""

    def __init__(self, base: Accepted, touched: Array, over: Accepted) -> None:
        self.dtype, self.base, self.touched, self.over = base.dtype, base, touched, over
        self.best = base.best.copy()
        self.best[touched] = over.best

    def _route(self, method: str, at: Array, *got: Array) -> Array:
        """`touched` ascends, so a binary search finds an element's place in it."""
        result = getattr(self.base, method)(*got, at)
        place = np.minimum(np.searchsorted(self.touched, at), self.touched.size - 1)
        hit = self.touched[place] == at
        result[hit] = getattr(self.over, method)(*(values[hit] for values in got), place[hit])
        return result

    def holds(self, got: Array, at: Array) -> Array:
        return self._route("holds", at, got)

    def errors(self, got: Array, at: Array) -> Array:
        return self._route("errors", at, got)

    def limits(self, at: Array) -> Array:
        return self._route("limits", at)

    def decisive(self) -> Array:
        decisive = self.base.decisive().copy()
        decisive[self.touched] = self.over.decisive()
        return decisive

    def allowed(self, index: int) -> Allowed:
        place = np.flatnonzero(self.touched == index)
        return self.over.allowed(int(place[0])) if place.size else self.base.allowed(index)


def exactly(dtype: DType, values: Array) -> Accepted:
    if dtype.kind == "complex":
        return Components(dtype, *(Intervals(dtype.component, part) for part in (values.real, values.imag)))
    return Intervals(dtype, values)
