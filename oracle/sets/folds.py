"""Accepted sets for reductions and scatters, which combine many terms into each result element."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...spec.dtypes import Array, DType
from ...spec.literals import widen
from ...spec.op import OpSpec
from ...spec.relaxations import Relaxations
from ...spec.shapes import reduced_axes
from ..numerics.integers import as_words
from . import widening
from .accepted import Accepted, AnyWriter, Components, Intervals, Overlay, span_where
from .elementwise import untouched
from .groups import UFUNCS, AxisGroups, Groups, ScatterGroups, target_rows
from .products import any_order_product, truncated_quotient
from .sums import any_order_sum


@dataclass(frozen=True)
class Fold:
    spec: OpSpec
    dtype: DType
    attrs: Mapping[str, Any]
    relaxations: Relaxations
    precise: bool = False
    """Make `best` the exactly rounded value even where the set is wide, at a Python loop's speed."""

    def accept(self, operands: Sequence[Array]) -> Accepted:
        if self.spec.shape == "reduce":
            return self._combine(AxisGroups(operands[0], reduced_axes(self.attrs.get("axis"), operands[0].ndim)))
        ref, indices, updates = operands
        base = untouched(self.dtype, ref.reshape(-1), self.relaxations)
        if updates.size == 0:
            return base
        groups = ScatterGroups(ref, *target_rows(self.spec.shape, ref.shape, indices), updates)
        return Overlay(
            base, groups.touched, self._last(groups) if self.spec.combine == "last" else self._combine(groups)
        )

    def _last(self, groups: ScatterGroups) -> Accepted:
        writers = groups.terms[groups.reduce(np.maximum, np.arange(groups.terms.size))]
        if "unordered_scatter" not in self.relaxations.allows:
            return untouched(self.dtype, writers, self.relaxations)
        updates = untouched(self.dtype, groups.terms[groups.seeds :], self.relaxations)
        return AnyWriter(self.dtype, writers, groups.update_groups, updates)

    def _combine(self, groups: Groups) -> Accepted:
        if self.dtype.kind == "complex":
            parts = (self._floats(groups, widen(part)) for part in (groups.terms.real, groups.terms.imag))
            return Components(self.dtype, *parts)
        if self.dtype.kind == "float":
            return self._floats(groups, widen(groups.terms))
        words = as_words(groups.terms, self.dtype)
        if isinstance(groups, ScatterGroups) and self.spec.combine == "over":
            return Intervals(self.dtype, truncated_quotient(groups, words).astype(self.dtype.numpy))
        return Intervals(self.dtype, groups.reduce(UFUNCS[str(self.spec.combine)], words).astype(self.dtype.numpy))

    def _floats(self, groups: Groups, terms: Array) -> Intervals:
        dtype, combine = self.dtype.component, self.spec.combine
        flush = "flush_subnormals" in self.relaxations.allows
        accumulator = self.spec.accumulator(dtype)
        if combine in ("plus", "minus"):
            if isinstance(groups, ScatterGroups) and combine == "minus":
                terms = np.concatenate([terms[: groups.seeds], -terms[groups.seeds :]])
            accepted = any_order_sum(groups, terms, dtype, accumulator, flush, self.precise)
        elif combine in ("times", "over"):
            accepted = any_order_product(groups, terms, dtype, accumulator, combine == "over", self.precise)
        else:
            accepted = self._extreme(groups, terms, flush)
        if flush:
            accepted = widening.flushed_results(accepted)
        if "fast_math" in self.relaxations.allows:
            accepted = widening.fast_math(accepted, groups.any(~np.isfinite(terms)))
        return accepted

    def _extreme(self, groups: Groups, terms: Array, flush: bool) -> Intervals:
        extreme = groups.reduce(UFUNCS[str(self.spec.combine)], terms)
        accepted = Intervals(self.dtype, extreme.astype(self.dtype.numpy))
        if (zeros := terms == 0).any():
            tie = (extreme == 0) & groups.any(zeros & np.signbit(terms)) & groups.any(zeros & ~np.signbit(terms))
            accepted = accepted.also(span_where(tie, -0.0, 0.0))
        if flush:  # Subnormals that count as zero all tie.
            largest = self.dtype.smallest_normal - self.dtype.smallest_subnormal
            ties = (np.abs(extreme) <= largest) & groups.any(widening.is_subnormal(terms, self.dtype))
            accepted = accepted.also(span_where(ties, -largest, largest))
        return accepted
