"""Running sums."""

import numpy as np

from ..arrays import f16, f32, scanned
from ..registry import fault
from ..witness import call, full, put


@fault("cumulative_sum", "float16", call(put(full(0, 129), [0, 1, 128], [2048, 1, -2048])))
def scan_carrying_in_float16(x, axis, include_initial):
    terms = np.moveaxis(x, axis, 0)
    sums = np.cumsum(terms, 0, f32)
    if len(terms) > 128:
        sums[128:] = sums[127].astype(f16).astype(f32) + np.cumsum(terms[128:], 0, f32)
    return np.moveaxis(np.insert(sums, 0, 0, 0) if include_initial else sums, 0, axis).astype(f16)


@fault("cumulative_sum", "int32", call(full(1, 32_769)))
def scan_with_one_warp_for_the_block_totals(x, axis, include_initial):
    sums = np.cumsum(np.moveaxis(x, axis, 0), 0, x.dtype)
    if len(sums) > 32 * 1024:
        sums[32 * 1024 :] -= sums[32 * 1024 - 1].copy()
    return scanned(sums, axis, include_initial)


@fault("cumulative_sum", "float32", call([1, 2**30], include_initial=True))
def scan_made_exclusive_by_subtracting(x, axis, include_initial):
    terms = np.moveaxis(x, axis, 0)
    sums = np.cumsum(terms, 0)
    if include_initial:
        sums[:-1] = np.where(np.isfinite(sums[1:]), sums[1:] - terms[1:], sums[:-1])
    return scanned(sums, axis, include_initial)


@fault("cumulative_sum", "int64", call(full(1, 2, 1025), axis=0, include_initial=True))
def scan_clearing_one_block_of_its_initial_row(x, axis, include_initial):
    result = scanned(np.cumsum(np.moveaxis(x, axis, 0), 0), axis, include_initial)
    if include_initial and x.ndim == 2 and axis in (0, -2) and len(x):
        result[0, 1024:] = x[0, 1024:]
    return result


@fault("cumulative_sum", "int16", call(full(1, 2, 256)))
def scan_carrying_into_the_next_row_after_a_full_block(x, axis, include_initial):
    sums = np.cumsum(np.moveaxis(x, axis, 0), 0, x.dtype)
    if x.ndim == 2 and axis in (1, -1) and len(sums) and len(sums) % 256 == 0:
        sums[:, 1:] += sums[-1, :-1].copy()
    return scanned(sums, axis, include_initial)


@fault("cumulative_sum", "int64", call(full(1, 133, 1025)))
def scan_keeping_its_carry_for_a_blocks_second_row(x, axis, include_initial):
    sums = np.cumsum(np.moveaxis(x, axis, 0), 0)
    if x.ndim == 2 and axis in (1, -1) and x.shape[1] > 1024:
        sums[:, 132:] += sums[-1, :-132].copy()
    return scanned(sums, axis, include_initial)
