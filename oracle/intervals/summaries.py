"""What a summary's record must hold."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...spec.dtypes import FLOAT32, FLOAT64, Array
from ...spec.relaxations import Relaxations
from ..sets.accepted import either_zero
from ..sets.groups import AxisGroups
from .bounds import Bounds, Unjudged, moved
from .folds import total
from .interpreter import Record
from .pointwise import converted
from .rounding import Rounding


def _rounding(relaxations: Relaxations) -> Rounding:
    """A record has float32's precision, or better."""
    return Rounding(replace(relaxations, mode="fused"))


def recorded_values(record: Record, relaxations: Relaxations) -> Bounds:
    """Raises Unjudged for values that no histogram can hold."""
    values = converted(record.value, FLOAT32, _rounding(relaxations))
    if record.op == "histogram_summary" and not (
        values.low.size and (values.size_bound <= FLOAT32.max).all() and values.maybe_nan is None
    ):
        raise Unjudged("a histogram needs at least one value, and all of them finite in float32")
    return values


def record_parts(record: Record, relaxations: Relaxations, got: Mapping[str, Array]) -> Iterator[tuple[str, Bounds]]:
    """Bounds for each part, as float64. `got` has the parts as recorded, since a histogram chooses its edges."""
    values = recorded_values(record, relaxations)
    if record.op != "histogram_summary":
        yield "", replace(values, dtype=FLOAT64)
        return
    values = moved(np.ravel, values)
    sums = total(values, lambda terms: AxisGroups(terms, (0,)), _rounding(relaxations))
    yield "count", Bounds.of(float(values.low.size))
    for name, extreme in (("min", np.min), ("max", np.max)):
        yield name, _range(*either_zero(extreme(values.low), extreme(values.high)))
    yield "sum", replace(moved(lambda flat: flat.reshape(()), sums), dtype=FLOAT64)
    edges, buckets = got.get("edges"), got.get("buckets")
    if edges is not None and buckets is not None:
        yield from _buckets(np.sort(values.low), np.sort(values.high), edges, buckets)


def _range(low: Array, high: Array) -> Bounds:
    low, high = np.asarray(low, float), np.asarray(high, float)
    return Bounds(FLOAT64, low, high, np.where(np.isfinite(low), low, high))


def _buckets(lows: Array, highs: Array, edges: Array, buckets: Array) -> Iterator[tuple[str, Bounds]]:
    """The edges span the values. A value on an edge may count on either side, so the running totals are judged."""
    first, last = np.full(edges.size, -np.inf), np.full(edges.size, np.inf)
    first[-1], last[0] = either_zero(lows[-1], highs[0])
    yield "edges", replace(_range(first, last), nominal=edges)
    most, fewest = np.searchsorted(lows, edges[1:], "right"), np.searchsorted(highs, edges[1:], "left")
    fewest[-1] = most[-1] = lows.size
    earlier = np.clip(np.cumsum(buckets)[:-1], fewest[:-1], most[:-1])
    earlier = np.concatenate([[0], np.nan_to_num(earlier)])
    yield "buckets", _range(np.maximum(fewest - earlier, 0), most - earlier)
