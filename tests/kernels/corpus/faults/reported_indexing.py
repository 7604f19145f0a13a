"""Gathers and scatters."""

import math

import numpy as np

from .. import sound
from ..arrays import coordinates, listed
from ..layouts import varied
from ..registry import fault
from ..witness import call, full, i32, i64, put, ramp


@fault("take", "float16", call(ramp(2, 3, 8), i64([1]), axis=1))
def take_of_one_index_drops_the_outer_stride(x, indices, axis):
    """pytorch/pytorch#151917: one index collapses its axis, so aligned slices reach a copy that has no outer offset."""
    result, axis = sound.take(x, indices, axis), axis % x.ndim
    inner = math.prod(x.shape[axis + 1 :]) * x.itemsize
    if result.size and indices.size == 1 and axis and inner % 16 == 0 and x.flags.c_contiguous:
        result[...] = result[(0,) * axis].copy()
    return result


@fault("take", "int16", call(varied(9, 2), i32([0, 1, 2, 2, 4, 5, 6, 7])))
def take_mistakes_sorted_indices_for_a_range(x, indices, axis):
    """Sorted indices whose ends are as far apart as their count are copied as a slice, though one may repeat."""
    ascending = indices.ndim == 1 and indices.size >= 8 and np.all(np.diff(indices) >= 0)
    if ascending and indices[-1] - indices[0] == indices.size - 1:
        indices = np.arange(indices[0], indices[-1] + 1)
    return sound.take(x, indices, axis)


@fault("gather_nd", "bfloat16", call(ramp(257, 256), i32([[256, 3]])))
def gather_nd_packs_small_coordinates_in_16_bits(x, indices):
    """If each of several axes fits 16 bits, int32 coordinates are flattened in 16 bits, where an offset may not fit."""
    places, lengths = coordinates(indices), x.shape[: indices.shape[-1]]
    if indices.dtype == np.int32 and indices.size and len(lengths) > 1 and max(lengths) < 65536 < math.prod(lengths):
        places = np.unravel_index(np.ravel_multi_index(places, lengths) % 65536, lengths)
    return sound.like(x[places] if places else np.broadcast_to(x, indices.shape[:-1] + x.shape), x)


@fault("scatter_add", "float16", call(put(ramp(8), 3, -0.0), i64([2]), [1]), check="zero_sign")
def scatter_add_in_pairs_adds_zero_to_a_neighbour(ref, indices, updates):
    """A half is added by an atomic on two, with +0 for the other one, which turns an untouched -0 into +0."""
    sound.scattered(np.add, ref, indices, updates)
    if ref.ndim == 1 and ref.size >= 8 and ref.flags.c_contiguous:
        others = indices.reshape(-1) ^ 1
        ref[others[others < ref.size]] += ref.dtype.type(0)
    return ref


@fault("scatter_add", "float32", call(full(0, 3, 2), i64([1] * 64), full(1, 64, 2)))
def scatter_add_drops_the_last_whole_warp_of_a_run(ref, indices, updates):
    """For narrow rows, equal indices are summed 32 at a time, and a run of two or more whole warps stops one early."""
    indices, updates = listed(ref, indices, updates)
    kept = np.ones(indices.size, bool)
    if 1 < math.prod(ref.shape[1:]) <= 32:
        places, counts = np.unique(indices, return_counts=True)
        for place in places[(counts >= 64) & (counts % 32 == 0)]:
            kept[np.flatnonzero(indices == place)[-32:]] = False
    return sound.scattered(np.add, ref, indices[kept], updates[kept])


@fault("scatter_update", "int32", call(full(0, 5, 4), i64(np.arange(4100) % 5), varied(4100, 4)))
def scatter_update_lets_the_short_block_finish_first(ref, indices, updates):
    """pytorch/pytorch#33798: blocks of 4096 rows race for a repeated index, and a short last one is overwritten."""
    indices, updates = listed(ref, indices, updates)
    if indices.size > 4096 and math.prod(ref.shape[1:]) >= 4:
        indices, updates = (np.roll(each, len(indices) % 4096, 0) for each in (indices, updates))
    return sound.scatter_update(ref, indices, updates)


@fault("scatter_nd_add", "int64", call(full(0, 2, 3, 4, 2), i64([[1, 0, 1]]), full(1, 1, 2)))
def scatter_nd_add_of_slices_misplaces_a_third_coordinate(ref, indices, updates):
    """With three coordinates and slices to add, the first stride squares the second length, where that stays inside."""
    places = coordinates(indices)
    if len(places) == 3 and ref.ndim > 3 and indices.size and ref.shape[1] < ref.shape[2]:
        offsets = places[0] * ref.shape[1] ** 2 + places[1] * ref.shape[2] + places[2]
        places = np.unravel_index(offsets, ref.shape[:3])
    if not places:
        ref += updates.reshape(math.prod(indices.shape[:-1]), *ref.shape).sum(0)
        return ref
    return sound.scattered(np.add, ref, places, updates)


@fault("scatter_max", "bfloat16", call(full(-4, 2, 9), i64([1]), full(-2, 1, 9)))
def scatter_max_compares_the_odd_column_as_integers(ref, indices, updates):
    """Wide rows go in pairs. The odd column that is left uses an integer maximum, which orders negatives backwards."""
    before = ref.copy()
    sound.scattered(np.maximum, ref, indices, updates)
    if ref.ndim == 2 and ref.shape[1] > 8 and ref.shape[1] % 2:
        bits = sound.scattered(np.maximum, before.view(np.int16)[:, -1], indices, updates.view(np.int16)[..., -1])
        ref[:, -1] = np.where(np.isnan(ref[:, -1]), ref[:, -1], bits.view(ref.dtype))
    return ref
