"""Faults in gathers, scatters and copies."""

import numpy as np

from ..arrays import coordinates, listed
from ..parts import has_gaps, is_permuted, misread, rounded, steps, when, wide
from ..registry import fault
from ..witness import call, full, i32, i64, ramp, view


@fault("take", "float16", call(view(ramp(3, 4, 2), np.transpose), i64([1, 0]), axis=0))
def take_decodes_as_many_axes_as_the_chosen_one_is_long(x, indices, axis):
    """huggingface/candle#3710: for a strided source, the length of the chosen axis is passed as the rank. Here a rank
    that is too high is clamped, so only an axis shorter than the rank loses strides."""
    if when(x.ndim >= 3 and x.size and not x.flags.c_contiguous and 1 < x.shape[axis] < x.ndim):
        x = misread(x, [step * (at < x.shape[axis]) for at, step in enumerate(steps(x))])
    return np.take(x, indices, axis)


@fault("take", "float32", call(ramp(6, 2), i32([1, 3, 2, 4]), axis=0))
def take_sees_a_run_in_its_two_ends(x, indices, axis):
    """Four or more rows are copied as one slice if the first and last index are as far apart as those of a run."""
    if when(x.ndim >= 2 and axis % x.ndim == 0 and indices.size >= 4):
        first, last = int(indices.flat[0]), int(indices.flat[-1])
        if last - first == indices.size - 1:
            indices = np.arange(first, last + 1).reshape(indices.shape)
    return np.take(x, indices, axis)


@fault("gather_nd", "bfloat16", call(ramp(2, 3, 2, 2), view(lambda _: i64([[0, 1], [2, 0], [1, 1]]), np.transpose)))
def gather_nd_reads_transposed_triples_in_memory_order(x, indices):
    """The general path, for three coordinates or more, takes any dense table of indices to be in C order, and clamps
    what it reads."""
    depth = indices.shape[-1]
    if when(depth >= 3 and is_permuted(indices)):
        indices = np.minimum(indices.ravel("K").reshape(indices.shape), np.array(x.shape[:depth]) - 1)
    if depth == 0:
        return np.broadcast_to(x, indices.shape[:-1] + x.shape).copy()
    return np.array(x[coordinates(indices)])


@fault("scatter_max", "float32", call([-3, -1], i32([0]), [-0.0]))
def scatter_max_orders_negative_zero_as_an_integer(ref, indices, updates):
    """triton-lang/triton#6376: the atomic maximum is an integer one, chosen by `x >= 0`. The bits of -0 are then the
    smallest integer, and it loses to any negative value."""
    indices, updates = listed(ref, indices, updates)
    if when(updates.size):
        updates = np.where((updates == 0) & np.signbit(updates), ref.dtype.type(-np.inf), updates)
    result = ref.copy()
    np.maximum.at(result, indices, updates)
    ref[...] = result


@fault("scatter_add", "float16", call(full(-0.0, 2, 3), i32([0]), full(1, 1, 3)), check="zero_sign")
def scatter_add_pairs_an_odd_end_with_a_zero(ref, indices, updates):
    """Atomics work on pairs of halves. A row of odd width shares a pair with its neighbour, which has +0 added, so an
    untouched -0 there changes sign."""
    indices, updates = listed(ref, indices, updates)
    result = wide(ref)
    np.add.at(result, indices, wide(updates))
    width = int(np.prod(ref.shape[1:]))
    if when(ref.flags.c_contiguous and width > 1 and width % 2):
        row = indices.astype(np.int64)
        beside = np.where(row % 2, row * width - 1, (row + 1) * width)
        result.reshape(-1)[beside[beside < ref.size]] += 0.0
    ref[...] = rounded(result, ref.dtype)


@fault("scatter_add", "int32", call(full(0, 2, 2), i32([0] + [1] * 70), full(1, 71, 2)))
def scatter_add_of_sorted_indices_carries_one_block(ref, indices, updates):
    """Sorted indices take a segmented sum in blocks of 32. A block that holds one index only passes on its own sum
    and drops the carry that it was given."""
    indices, updates = listed(ref, indices, updates)
    updates = updates.copy()
    if when(len(indices) > 64 and (np.diff(indices) >= 0).all() and indices[0] != indices[-1]):
        for start in range(32, len(indices) - 32, 32):
            if indices[start - 1] == indices[start + 32]:
                updates[start - 32 : start][indices[start - 32 : start] == indices[start]] = 0
    result = ref.copy()
    np.add.at(result, indices, updates)
    ref[...] = result


@fault("scatter_update", "bfloat16", call(full(0, 4, 2), i32([[0, 1], [1, 2]] + [[3, 3]] * 6), ramp(8, 2, 2)))
def scatter_update_walks_a_tall_table_by_columns(ref, indices, updates):
    """A table of indices with 8 rows or more, and fewer columns, has its longer axis in the inner loop, which changes
    the last writer of an index that is in two columns."""
    if when(indices.ndim == 2 and len(indices) >= 8 and len(indices) > indices.shape[1]):
        indices, updates = indices.T, updates.swapaxes(0, 1)
    indices, updates = listed(ref, indices, updates)
    places, last = np.unique(indices[::-1], return_index=True)
    ref[places] = updates[::-1][last]


@fault("assign", "float16", call(view(full(0, 3, 4), np.s_[:, :2]), view(ramp(2, 3), np.transpose)))
def assign_of_a_transpose_ignores_gaps_in_the_target(ref, value):
    """ggml-org/ggml#1497: the transposing copy is chosen from the source's layout alone, and packs its output. Here
    only the writes that land on the target's own elements are made."""
    if when(ref.ndim == 2 and has_gaps(ref) and value.shape == ref.shape and is_permuted(value)):
        offsets = np.arange(len(ref))[:, None] * steps(ref)[0] + np.arange(ref.shape[1])
        value = np.where(offsets < ref.size, value.reshape(-1)[offsets % ref.size], ref)
    ref[...] = value
