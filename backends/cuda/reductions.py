"""Launches reductions and scans."""

from functools import cache
from typing import Any

from ...spec.dtypes import DTYPES, INT64, DType
from ...spec.shapes import one_axis, reduced_axes, result_shape
from .device import BLOCK
from .formulas import accumulator, held_type, stored_type
from .maps import astype, common_shape, copy_into
from .tensors import Tensor, Walk, walk
from .terms import TermSource
from .work import Work, float_word, job_source

REDUCERS = {
    "sum": "Sum<{wide}>",
    "prod": "Product<{wide}>",
    "mean": "Mean<{wide}>",
    "var": "Variance<{wide}>",
    "max": "Extreme<{held}, true>",
    "min": "Extreme<{held}, false>",
    "argmax": "Position<{held}, true>",
    "argmin": "Position<{held}, false>",
}
"""The ops, each with its type in reducers.cuh."""
NARROW_SUM = "NarrowSum"
_NEED_A_TERM = {REDUCERS[op] for op in ("max", "min", "argmax", "argmin")}
_STATE_BYTES = 32
_TERMS_PER_THREAD = 16
"""Fewer would not pay for the merging."""
_WARP = 32
_SCAN_CHUNK = 32


@cache
def _source(terms: TermSource, reducer: str, dtype: DType) -> str:
    reducer = reducer.format(wide=accumulator(terms.dtype), held=held_type(terms.dtype))
    return job_source("reduce", f"Reduce<Terms, {reducer}, {stored_type(dtype)}>", terms.source)


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def _width(terms: int, most: int = BLOCK) -> int:
    return min(_power_of_two(terms // _TERMS_PER_THREAD), most)


def _nearness(path: Walk) -> int:
    """The bytes between neighbours, in the operand where that is most."""
    return max(map(abs, path.axes[0][1:]))


def reduce(
    work: Work,
    terms: TermSource,
    reducer: str,
    dtype: DType,
    *operands: Tensor,
    axis: Any = None,
    keepdims: bool = False,
    correction: float = 0,
) -> Tensor:
    shape = common_shape(operands)
    inner = reduced_axes(axis, len(shape))
    outer = [at for at in range(len(shape)) if at not in inner]
    layout = shape, *(operand.strides_in(shape) for operand in operands)
    kept, reduced = (walk(*(tuple(each[at] for at in axes) for each in layout)) for axes in (outer, inner))
    if not reduced.size and reducer in _NEED_A_TERM:
        raise ValueError("there is no largest or smallest of no elements")
    lengths = tuple(1 if at in inner else length for at, length in enumerate(shape) if keepdims or at not in inner)
    out, source = work.device.empty(lengths, dtype), _source(terms, reducer, dtype)
    if not kept.size:
        return out

    across = kept.size > 1 and _nearness(kept) < _nearness(reduced)
    width = _width(reduced.size, BLOCK // min(_power_of_two(kept.size), _WARP) if across else BLOCK)
    tiles = -(-kept.size * width // BLOCK)
    splits = max(1, min(work.device.blocks // tiles, reduced.size // (width * _TERMS_PER_THREAD)))
    partials = work.device.empty((kept.size, splits, _STATE_BYTES), DTYPES["uint8"]) if splits > 1 else None
    packs = reduced.packs([*operands], terms.lanes, kept)
    fields = *operands, out, partials, float_word(reduced.size - correction)
    work.launch(source, tiles * splits * BLOCK, (*fields, 0, packs, width, splits, across), kept, reduced)
    if partials:
        width = min(_power_of_two(splits), BLOCK)
        work.launch(source, kept.size * width, (*fields, splits, 0, width, 1, False), kept, reduced)
    return out


@cache
def _scan_source(source: DType, target: DType, multiplies: bool) -> str:
    types = stored_type(source), held_type(source), accumulator(target).name, stored_type(target)
    return job_source("scan", f"Scan<{', '.join(types)}, {int(multiplies)}>")


def scan_into(work: Work, out: Tensor, x: Tensor, axis: int, multiplies: bool = False) -> Tensor:
    """Running totals, in the accumulator of `out`'s dtype."""
    length, source, wide = x.shape[axis], _scan_source(x.dtype, out.dtype, multiplies), accumulator(out.dtype)
    rows = walk(*(each[:axis] + each[axis + 1 :] for each in (x.shape, x.strides, out.strides)))
    chunks = -(-length // _SCAN_CHUNK)
    fields, totals = (x, out, x.strides[axis], out.strides[axis], length, _SCAN_CHUNK, chunks), None
    if chunks > 1:
        totals = work.device.empty((rows.size, chunks), wide)
        work.launch(source, totals.size, (*fields, totals, None), rows)
        scan_into(work, totals, totals, 1, multiplies)
    work.launch(source, rows.size * chunks, (*fields, None, totals), rows)
    return out


def scan(name: str, start: int, work: Work, x: Tensor, axis: int | None = -1, include_initial: bool = False) -> Tensor:
    """`name` is the formula that joins terms, and `start` the total of none."""
    at = one_axis(axis, len(x.shape))
    out = work.device.empty(result_shape("scan", [x.shape], {"axis": at, "include_initial": include_initial}), x.dtype)
    offset = 0
    if include_initial:
        offset = out.strides[at]
        first = (*x.shape[:at], 1, *x.shape[at + 1 :])
        initial = astype(work, work.filled((), INT64, start), x.dtype)
        copy_into(work, out.view(first, out.strides), initial.view(first, (0,) * len(first)))
    scan_into(work, out.view(x.shape, out.strides, offset), x, at, name == "multiply")
    return out
