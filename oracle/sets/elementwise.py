"""Accepted sets for ops whose every result element has one true value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import numpy as np

from ...spec.dtypes import FLOAT32, Array, DType
from ...spec.expressions import Expression
from ...spec.literals import widen
from ...spec.op import OpSpec
from ...spec.relaxations import Relaxations
from ..numerics.integers import as_words
from ..numerics.reals import Float64Real, as_real, from_multiprecision, narrowed, spacing, wide_type
from ..references.table import Reference, precise_values, reference_of, true_values, wide_values
from . import kinds, widening
from .accepted import Accepted, Components, Discs, Intervals, Ranges, Span, exactly, span_where
from .conversion import converted
from .kinds import Truth


@dataclass(frozen=True)
class Pointwise:
    spec: OpSpec
    dtype: DType
    result: DType
    attrs: Mapping[str, Any]
    relaxations: Relaxations
    precise: bool = False
    """Use multiprecision, which is a thousand times slower."""

    @cached_property
    def reference(self) -> Reference:
        return reference_of(self.spec)

    def accept(self, operands: Sequence[Array]) -> Accepted:
        """Operands are flat and of one length, except for a user's reduction, which gets its array whole."""
        dtype, result = self.dtype, self.result
        if self.spec.result_attribute:
            return converted(operands[0], result, self.relaxations, self.declared_ulp)
        if (reference := self.reference).moves:
            return untouched(result, reference.moves(*operands), self.relaxations)
        if not dtype.is_inexact and not result.is_inexact:
            assert reference.integer
            words = reference.integer(*(as_words(operand, dtype) for operand in operands), **self.attrs)
            words = (words % 2**64).astype(np.uint64) if words.dtype == object else words
            return Intervals(result, words.astype(result.numpy).reshape(-1))
        if not result.is_inexact:
            return self._whole(operands)
        if not dtype.is_inexact:
            operands = [operand.astype(result.numpy) for operand in operands]
        if result.kind == "float":
            if not (dtype in self.spec.slow_dtypes and self.spec.is_elementwise):
                return self._real([widen(operand) for operand in operands])
            distinct, position = _distinct(operands)
            return self._real([widen(operand[distinct]) for operand in operands])[position]
        if self.spec.accuracy.norm_ulp:
            return self._by_norm(operands)
        if isinstance(self.spec.reference, str):
            parts = [list(map(np.real, operands)), list(map(np.imag, operands))]
            return Components(result, *(self._real([widen(x) for x in part]) for part in parts))
        values, error = wide_values(reference, result, operands, self.attrs)
        truths = (Truth(as_real(part, result.component), error) for part in (values.real, values.imag))
        return Components(result, *(self._rounded(truth, operands) for truth in truths))

    def best(self, operands: Sequence[Array]) -> Array:
        """What `accept` gives as its best values, without the work on the sets around them."""
        dtype, result, spec = self.dtype, self.result, self.spec
        if spec.result_attribute or self.reference.moves or not result.is_inexact:
            return self.accept(operands).best
        if not dtype.is_inexact:
            operands = [operand.astype(result.numpy) for operand in operands]
        if spec.accuracy.norm_ulp and result.kind == "complex":
            return wide_values(self.reference, result, operands, self.attrs)[0].astype(result.numpy)
        if result.kind == "complex" and isinstance(spec.reference, str):  # The parts, side by side.
            parts = [np.ascontiguousarray(x).view(result.component.numpy) for x in operands]
            return self._nearest(parts).view(result.numpy)
        if result.kind == "complex":
            return self.accept(operands).best
        if dtype not in spec.slow_dtypes:
            return self._nearest(operands)
        distinct, position = _distinct(operands)
        return self._nearest([operand[distinct] for operand in operands])[position]

    def _nearest(self, operands: Sequence[Array]) -> Array:
        wide = [widen(operand) for operand in operands]
        return self._exact(wide) if self._is_exact else self.truth(wide).value.nearest(self.result.component)

    @cached_property
    def _is_exact(self) -> bool:
        is_exact = self.spec.accuracy.kind == "exact" and isinstance(self.spec.reference, str)
        return is_exact and (not self.declared_ulp or self.reference.in_dtype)

    def _exact(self, operands: Sequence[Array]) -> Array:
        assert self.reference.wide
        dtype = self.result.component
        if self.reference.in_dtype:
            operands = [x.astype(dtype.numpy) for x in operands]
        return narrowed(self.reference.wide(*operands), dtype)

    def _whole(self, operands: Sequence[Array]) -> Accepted:
        """An integer or boolean result of floats."""

        def values(inputs: Sequence[Array]) -> Array:
            return wide_values(self.reference, self.dtype, inputs, self.attrs)[0].astype(self.result.numpy)

        best, allows = values(operands), self.relaxations.allows
        if self.dtype.kind != "float" or not self.spec.is_elementwise or not allows & {"flush_subnormals", "fast_math"}:
            return Intervals(self.result, best)
        wide = [widen(x) for x in operands]
        flushed = [np.where(widening.is_subnormal(x, self.dtype), x * 0, x) for x in wide]
        choices = zip(wide, flushed if "flush_subnormals" in allows else wide, strict=True)
        variants = [values(inputs) for inputs in product(*choices)]
        low, high = np.minimum.reduce(variants), np.maximum.reduce(variants)
        if "fast_math" in allows:
            loose = np.logical_or.reduce([~np.isfinite(x) | ((x == 0) & np.signbit(x)) for x in wide])
            low[loose], high[loose] = self.result.min, self.result.max
        return Ranges(self.result, best, low, high)

    def _real(self, operands: list[Array]) -> Intervals:
        accepted = self._strict(operands)
        if "flush_subnormals" in self.relaxations.allows:
            if self.spec.is_elementwise:
                accepted = widening.flushed_operands(accepted, operands, self._strict)
            accepted = widening.flushed_results(accepted)
        if "fast_math" in self.relaxations.allows:
            special = [~np.isfinite(operand) for operand in operands]
            if not self.spec.is_elementwise:
                special = [each.any() for each in special]
            accepted = widening.fast_math(accepted, np.logical_or.reduce(special))
        return accepted

    def truth(self, operands: Sequence[Array]) -> Truth:
        return true_values(self.reference, self.result.component, operands, self.attrs, self.precise)

    def _strict(self, operands: list[Array]) -> Intervals:
        dtype, accuracy = self.result.component, self.spec.accuracy
        if accuracy.kind == "conditioned":
            truth, *moved = self._truth_around(operands)
            accepted = kinds.conditioned(dtype, truth, moved, max(accuracy.ulp, self.declared_ulp))
            spans = [*accepted.spans, *self._further_spans(truth, operands)]
            ordinary = ~self.spec.special(self.dtype, self.named(operands)) if self.spec.special else None
            return replace(
                accepted, spans=[span if ordinary is None else span_where(ordinary, *span) for span in spans]
            )
        if self._is_exact:
            accepted = Intervals(dtype, self._exact(operands))
        else:
            accepted = self._rounded(self.truth(operands), operands)
        if self.reference.fast and self.is_approximate:
            accepted = accepted.also(self.reference.fast(*operands))
        if self.reference.also:
            flush = "flush_subnormals" in self.relaxations.allows
            return self.reference.also(accepted, flush, *operands)
        return accepted

    def _rounded(self, truth: Truth, operands: Sequence[Array]) -> Intervals:
        dtype, limit = self.result.component, self.contract_ulp
        spans = self._further_spans(truth, operands)
        if limit and not (self._extras and dtype.bits > 16):  # There the extras' span holds this one.
            spans.append(kinds.contract_span(dtype, truth, limit))
        if not spans:
            return kinds.correctly_rounded(dtype, truth)
        ordinary = ~self._special(truth, operands)
        spans = [span_where(ordinary, *span) for span in spans]
        return Intervals(dtype, truth.value.nearest(dtype), spans, truth.value)

    def named(self, operands: Sequence[Array]) -> dict[str, Array]:
        return dict(zip(self.spec.inputs, operands, strict=True))

    @cached_property
    def _extras(self) -> list[Expression]:
        applies = {
            "always": True,
            "flush_subnormals": "flush_subnormals" in self.relaxations.allows,
            "fused": self.relaxations.mode in ("fused", "low_precision"),
            "approx_math": "approx_math" in self.relaxations.allows and self.result.component.bits <= 32,
        }
        return [extra for when, extra in self.spec.extras.items() if applies[when]]

    def _further_spans(self, truth: Truth, operands: Sequence[Array]) -> list[Span]:
        """For a declared limit, and for the spec's extras, which a 16-bit dtype counts in float32."""
        dtype = self.result.component
        spans = [kinds.ulp_span(dtype, truth, self.declared_ulp)] if self.declared_ulp else []
        if self._extras:
            working, value = kinds.conditioning_dtype(dtype), truth.value.approximate()
            size = np.nan_to_num(truth.value.ulps_from(np.zeros_like(value), working), posinf=0)
            names = {"unit": spacing(value, working), "size": size, **self.named(operands)}
            more = np.nan_to_num(sum(extra(working, names) for extra in self._extras), posinf=0)
            low, high = kinds.ulp_span(working, truth, self.contract_ulp, more)
            spans.append(
                (low, high) if working is dtype else (Float64Real(low).rounded(dtype), Float64Real(high).rounded(dtype))
            )
        return spans

    def limit(self, operands: Sequence[Array], value: Array, dtype: DType) -> Array | float:
        """How far the result may be from the true `value`, besides its rounding. A declared limit counts in `dtype`."""
        if not (self.contract_ulp or self._extras or self.declared_ulp):
            return 0
        working = kinds.conditioning_dtype(self.result)
        unit = spacing(np.asarray(value), working)
        names = {"unit": unit, "size": np.abs(value) / unit, **self.named(operands)}
        limit = unit * (self.contract_ulp + np.nan_to_num(sum(x(working, names) for x in self._extras), posinf=0))
        in_dtype = max(self.declared_ulp, 1 if self.contract_ulp and working is not self.result else 0)
        return limit + in_dtype * spacing(np.asarray(value), dtype) if in_dtype else limit

    @property
    def has_uneven_limit(self) -> bool:
        """Whether an extra is in force, other than the one for a moved argument."""
        return any(extra is not self.spec.extras.get("fused") for extra in self._extras)

    @property
    def has_plain_limit(self) -> bool:
        """Whether an ordinary result's set is just what lies within `contract_ulp` of a true value that is sharp."""
        spec, relaxations = self.spec, self.relaxations
        if spec.accuracy.kind != "ulp" or not spec.is_builtin or self.result is not FLOAT32:
            return False
        is_widened = relaxations.allows or relaxations.ulp or relaxations.abs_error or self._extras
        return bool(self.reference.error) and not (is_widened or self.reference.also)

    @property
    def is_approximate(self) -> bool:
        """Whether the op may be one of a GPU's fast float32 intrinsics."""
        return "approx_math" in self.relaxations.allows and self.result.component is FLOAT32

    @property
    def contract_ulp(self) -> float:
        """0 for an op that is exact or correctly rounded."""
        accuracy, relaxations = self.spec.accuracy, self.relaxations
        fused = accuracy.wider.get("fused", 0) if relaxations.mode in ("fused", "low_precision") else 0
        approximate = accuracy.wider.get("approx_math", 0) if self.is_approximate else 0
        return max(accuracy.ulp, fused, approximate)

    @cached_property
    def declared_ulp(self) -> float:
        """A limit declared for `pow` also covers `assign_pow`."""
        limits, reference = self.relaxations.ulp, self.spec.reference
        return limits.get(self.spec.name) or (limits.get(reference, 0) if isinstance(reference, str) else 0)

    def _special(self, truth: Truth, operands: Sequence[Array]) -> Array:
        """Results that no limit in ULP loosens: a zero that a zero or infinite operand gives, for one."""
        if not self.spec.is_elementwise:
            return np.zeros((), bool)
        special = np.logical_or.reduce([(operand == 0) | np.isinf(operand) for operand in operands])
        special &= truth.value.approximate() == 0
        if self.spec.special:
            special |= self.spec.special(self.dtype, self.named(operands))
        return special

    def _truth_around(self, operands: list[Array]) -> list[Truth]:
        """The true values at the operands, then at each corner of the box that K ULP allow."""
        working, size = kinds.conditioning_dtype(self.result.component), operands[0].size
        sides = []
        for operand in operands:
            step = np.copysign(self.spec.accuracy.input_ulp * spacing(operand, working), operand)
            inward = np.where(np.abs(step) < np.abs(operand), operand - step, operand * 0.0)
            sides.append((inward, np.where(operand == 0, operand, operand + step)))
        points = [operands, *product(*sides)]
        columns = [np.concatenate(column) for column in zip(*points, strict=True)]
        truth = self.truth(columns)
        return [truth[size * corner : size * (corner + 1)] for corner in range(len(points))]

    def _by_norm(self, operands: Sequence[Array]) -> Accepted:
        part = self.result.component
        centre, error = wide_values(self.reference, self.result, operands, self.attrs)
        best = centre.astype(self.result.numpy)
        norm = np.abs(best.astype(np.complex128))
        ulp = spacing(norm, part)
        radius = max(self.spec.accuracy.norm_ulp, self.declared_ulp) + Truth(Float64Real(norm), error).slack(part)
        wide = [widen(operand) for operand in operands]
        judged = np.logical_and.reduce([norm <= part.max * (1 - 16 * part.eps), *map(np.isfinite, wide)])
        judged &= (norm >= part.smallest_normal) | np.logical_or.reduce([operand == 0 for operand in wide])
        if self.reference.textbook:
            for x, y in self.reference.textbook(*wide):
                size = np.abs(x * y)  # Half the range, since two such products are added.
                judged &= (size <= part.max / 2) & ((size >= part.smallest_normal) | (x == 0) | (y == 0))
        if "flush_subnormals" in self.relaxations.allows:
            for operand in wide:
                judged &= ~widening.is_subnormal(operand.real, part)
                judged &= ~widening.is_subnormal(operand.imag, part)
            # A flushed numerator is divided by the squared norm of the last operand.
            gain = np.maximum(1.0, np.abs(wide[-1]) ** -2.0) if len(wide) > 1 else 1.0
            radius = radius + 2 * part.smallest_normal * gain / ulp
        return Discs(self.result, best, centre, ulp, np.where(judged, radius, np.inf))

    def rounded_once(self, operands: Sequence[Array]) -> Array:
        """The true values rounded once, with multiprecision wherever the fast tier cannot tell."""
        best = self.accept(operands).best.copy()
        if self.spec.result_attribute:
            return best
        reference, dtype = self.reference, self.result
        if not reference.precise or not self.dtype.is_inexact or (reference.real and dtype.kind == "float"):
            return best
        wide = [widen(operand) for operand in operands]
        if dtype.kind == "float":
            low, high = self.truth(wide).roundings(dtype)
            unsure = np.flatnonzero(low < high)
            best[unsure] = true_values(reference, dtype, [x[unsure] for x in wide], {}, True).value.nearest(dtype)
            return best
        centre, error = wide_values(reference, dtype, operands, self.attrs)
        assert error is not None
        reach = error * np.abs(centre) * wide_type(dtype)(1 + 1j)
        straddles = (centre - reach).astype(dtype.numpy) != (centre + reach).astype(dtype.numpy)
        unsure = np.flatnonzero(straddles & np.logical_and.reduce([np.isfinite(x) for x in (centre, *wide)]))
        exact = precise_values(reference, [x[unsure] for x in wide])
        for name in ("real", "imag"):
            parts = from_multiprecision([getattr(z, name) for z in exact], dtype.component).nearest(dtype.component)
            # mpmath has no signed zero, so it knows neither a zero's sign nor the side of a branch cut.
            fast = getattr(best, name)
            on_axis = (parts == 0) | (np.abs(parts + fast[unsure]) < np.abs(parts) * 1e-3)
            fast[unsure] = np.where(on_axis, np.copysign(parts, fast[unsure]), parts)
        return best


@lru_cache(maxsize=4)
def tabled(spec: OpSpec, dtype: DType, result: DType) -> Callable[[Sequence[Array]], Array]:
    """`Pointwise.best` from a table, for operands that have up to 16 bits between them."""
    rows = np.indices((2**dtype.bits,) * len(spec.inputs), dtype.unsigned).reshape(len(spec.inputs), -1)
    table = Pointwise(spec, dtype, result, {}, Relaxations()).best(list(rows.view(dtype.numpy)))

    def best(operands: Sequence[Array]) -> Array:
        first, *rest = (operand.view(dtype.unsigned) for operand in operands)
        return table.take(first.astype(np.uint16) << 8 | rest[0] if rest else first)

    return best


def untouched(dtype: DType, values: Array, relaxations: Relaxations) -> Accepted:
    """Values that are only copied."""
    if not dtype.is_inexact or not relaxations.allows & {"flush_subnormals", "fast_math"}:
        return exactly(dtype, values)
    if dtype.kind == "complex":
        return Components(dtype, *(untouched(dtype.component, x, relaxations) for x in (values.real, values.imag)))
    accepted = Intervals(dtype, values)
    if "flush_subnormals" in relaxations.allows:
        accepted = widening.flushed_results(accepted)
    return widening.fast_math(accepted, np.zeros((), bool)) if "fast_math" in relaxations.allows else accepted


def _distinct(operands: Sequence[Array]) -> tuple[Array, Array]:
    """Rows to evaluate, and each row's place among them. Hash collisions only cost an extra evaluation."""
    rows = np.arange(operands[0].size)
    words = [operand.view(f"u{operand.itemsize}") for operand in operands]
    mixed = np.zeros(rows.size, np.uint64)
    for word in words:
        mixed = (mixed ^ (mixed >> np.uint64(32)) ^ word) * np.uint64(0x9E3779B97F4A7C15)
    slots = (mixed >> np.uint64(46)).view(np.int64)
    table = np.empty(1 << 18, np.int32)
    table[slots] = rows
    twin = table[slots]
    twin = np.where(np.logical_and.reduce([word[twin] == word for word in words]), twin, rows)
    is_first = twin == rows
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[twin]
