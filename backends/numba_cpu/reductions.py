"""The steps that run along axes: folds, searches and running totals.

A fold reads its terms once, in the order of memory. A run of them then belongs to one total, or each to its own.
"""

from .native import Words, address_of, call, routine, stack, words
from .threads import parts_for, run_in_parts
from .values import (
    DATA,
    DESCRIPTOR,
    ITEMSIZE,
    MAX_RANK,
    RANK,
    SHAPE,
    STRIDES,
    allocate,
    allocate_vector,
    append_axes,
    append_axis,
    axis_of,
    copy,
    dense_data,
    locate,
    memcpy,
    merge_axes,
    move,
    product,
    set_scalar,
    size_of,
    view_of,
)
from .walks import CHUNK, DETAILS, LOOP, OPERANDS, broadcast, dense_chunks, new_job, operand_view, scratch_of

# A method is a list: a loop along a total's terms and one across totals, which may be 0; a loop that joins totals to
# totals, which a search lacks; whether there must be terms; and a total's size and the two words that it starts from.
_ALONG, _ACROSS, _MERGE, _NEEDS_TERMS, _TOTAL_SIZE, _START = range(1, 7)
_TOTALS, _TERMS, _RUN, _WIDTH, _BLOCK, _COPIES, _COPY_SIZE, _DETAILS = range(8)
"""TOTALS is a view with each term's total in that term's place. A call of the loop takes at most RUN terms, for WIDTH
totals. Threads share out whole BLOCKs of terms. COPIES holds totals for each part after the first, or is 0."""
SEARCH_TOTAL_SIZE = 16
"""A word for the extreme so far, and one for its position."""
_NARROWEST_ROW = 8
"""Below this, a call for each row costs more than gathering columns."""
_FEWEST_TERMS_TO_SPLIT = 16
"""For each thread, since it needs totals of its own."""
_FAR = 1 << 62
"""More than any stride."""


@routine
def _fold_part(job: Words, part: int, start: int, stop: int) -> None:
    details = words(job[DETAILS])
    totals, run, shift = words(details[_TOTALS]), details[_RUN], 0
    if part and details[_COPIES]:
        shift = details[_COPIES] + (part - 1) * details[_COPY_SIZE] - totals[DATA]
    position, start, stop = start * details[_BLOCK], start * details[_BLOCK], stop * details[_BLOCK]
    while position < stop:
        ready = CHUNK if stop - position > CHUNK else stop - position
        sources = dense_chunks(job, scratch_of(job, part), position, ready, position == start)
        while ready:
            left, term = run - position % run, position // details[_WIDTH] % details[_TERMS]
            count = left if left < ready else ready
            call(job[LOOP], (count, locate(totals, position) + shift, sources, term))
            for at in range(job[OPERANDS]):
                sources[at] += count * operand_view(job, at)[ITEMSIZE]
            position, ready = position + count, ready - count


@routine
def _mark_axes(reduced: Words, space: Words, axes: Words) -> int:
    """Counts the terms of each result. A count of -1 in `axes` means all."""
    terms = size_of(space) if axes[0] < 0 else 1
    for axis in range(space[RANK]):
        reduced[axis] = axes[0] < 0
    for at in range(axes[0]):
        axis = axis_of(axes[at + 1], space[RANK])
        if reduced[axis]:
            raise ValueError("an axis is named twice")
        reduced[axis], terms = True, terms * space[SHAPE + axis]
    return terms


@routine
def _widest_stride(operands: Words, from_end: int) -> int:
    widest = 0
    for at in range(operands[0]):
        operand = words(operands[at + 1])
        axis = operand[RANK] - from_end
        if axis >= 0 and operand[SHAPE + axis] > 1 and abs(operand[STRIDES + axis]) > widest:
            widest = abs(operand[STRIDES + axis])
    return widest


@routine
def _order_axes(order: Words, space: Words, operands: Words, reduced: Words, may_cross: int, may_reorder: int) -> int:
    """Orders them as they lie in memory, and says whether the walk then runs across totals.

    Where it may not, or too few totals lie side by side, the reduced axes go last.
    """
    rank, strides, finest, width = space[RANK], stack(MAX_RANK), _FAR, 1
    for axis in range(rank):
        strides[axis] = _widest_stride(operands, rank - axis) if may_reorder else 0
        if reduced[axis] and space[SHAPE + axis] > 1 and strides[axis] < finest:
            finest = strides[axis]
    for axis in range(rank):
        width *= space[SHAPE + axis] if strides[axis] < finest else 1
    across = may_cross != 0 and width >= _NARROWEST_ROW
    for axis in range(rank):
        stride = strides[axis] = strides[axis] + (0 if across or reduced[axis] else _FAR)
        place = axis
        while place and strides[order[place - 1]] < stride:
            order[place], place = order[place - 1], place - 1
        order[place] = axis
    return across


@routine
def _start_totals(out: Words, view: Words, space: Words, order: Words, reduced: Words, keep: int, method: Words) -> int:
    """They lie in the order of the walk, in which `view` has each term's total. Gives their size in bytes."""
    size, strides, place = method[_TOTAL_SIZE], stack(MAX_RANK), space[RANK]
    step, out[RANK] = size, 0
    while place:
        place -= 1
        axis = order[place]
        strides[axis], step = (0, step) if reduced[axis] else (step, step * space[SHAPE + axis])
    for axis in range(space[RANK]):
        append_axis(out, 1 if reduced[axis] else space[SHAPE + axis], 0)
    move(allocate(out, size), size, address_of(method) + 8 * _START, 0, size_of(out), size)
    view_of(view, out, 0, 0)
    out[RANK] = 0
    for axis in range(space[RANK]):
        append_axis(view, space[SHAPE + order[axis]], strides[order[axis]])
        if keep or not reduced[axis]:
            append_axis(out, 1 if reduced[axis] else space[SHAPE + axis], strides[axis])
    merge_axes(view)
    return step


def fold(
    out: Words,
    count: Words,
    operands: Words,
    axes: Words,
    keepdims: int,
    method: Words,
    threads: int,
    spare: Words,
    copies: Words,
) -> None:
    """Gives `out` the totals, which need not be in C order, and `count` the number of terms in each."""
    space, totals, details = stack(DESCRIPTOR), stack(DESCRIPTOR), stack(_DETAILS)
    order, reduced = stack(MAX_RANK), stack(MAX_RANK)
    is_search = not method[_MERGE]
    if is_search and (axes[0] == 0 or axes[0] > 1):
        raise ValueError("a search takes one axis, or None")
    broadcast(space, operands)
    terms, elements = _mark_axes(reduced, space, axes), size_of(space)
    if method[_NEEDS_TERMS] and not terms:
        raise ValueError("an axis to take the extreme of is empty")
    set_scalar(count, terms, 8)
    # A position among all elements counts them in C order.
    across = _order_axes(order, space, operands, reduced, method[_ACROSS], not is_search or axes[0] > 0)
    size = _start_totals(out, totals, space, order, reduced, keepdims, method)
    if not elements:
        return
    rows, parts = totals[SHAPE] if totals[STRIDES] else 1, parts_for(elements, threads)
    if rows < parts and (terms < parts * _FEWEST_TERMS_TO_SPLIT or is_search):
        parts = rows
    job = new_job(spare, method[_ACROSS if across else _ALONG], operands, space, order, parts)
    run = totals[SHAPE + totals[RANK] - 1] if across or terms > 1 else 1
    job[DETAILS], details[_TOTALS], details[_TERMS] = address_of(details), address_of(totals), terms
    details[_RUN], details[_WIDTH], details[_BLOCK], details[_COPIES] = run, run if across else 1, elements // rows, 0
    if rows >= parts:
        run_in_parts(address_of(_fold_part), job, rows, parts)
        return
    # Too few rows to share out: each thread folds a piece of the terms, and the pieces are then joined.
    details[_BLOCK], details[_COPIES], details[_COPY_SIZE] = 1, allocate_vector(copies, parts - 1, size), size
    for part in range(parts - 1):
        memcpy(details[_COPIES] + part * size, out[DATA], size)
    run_in_parts(address_of(_fold_part), job, elements, parts)
    source = stack(1)
    for part in range(parts - 1):
        source[0] = details[_COPIES] + part * size
        call(method[_MERGE], (size_of(out), out[DATA], source))


def positions(out: Words, totals: Words) -> None:
    """Those in the totals of a search."""
    view = stack(DESCRIPTOR)
    view_of(view, totals, 0, totals[RANK])
    view[DATA], view[ITEMSIZE] = view[DATA] + 8, 8
    copy(out, view)


def running_totals(
    out: Words, x: Words, axes: Words, include_initial: int, initial: Words, loop: int, spare: Words
) -> None:
    """`loop` joins a source to its target in order, so a source that trails the target by one slice does the rest."""
    if axes[0] != 1 and not (axes[0] < 0 and x[RANK] == 1):
        raise ValueError("running totals take one axis, or None for a vector")
    axis, trailing, out[RANK] = axis_of(axes[1] if axes[0] == 1 else 0, x[RANK]), stack(1), 0
    append_axes(out, x, 0, x[RANK])
    out[SHAPE + axis] += include_initial
    target, source = allocate(out, x[ITEMSIZE]), dense_data(x, spare)
    if not size_of(out):
        return
    length, step = x[SHAPE + axis], out[STRIDES + axis]
    for _ in range(product(x, 0, axis)):
        for at in range(0, include_initial * step, x[ITEMSIZE]):
            memcpy(target + at, initial[DATA], x[ITEMSIZE])
        target = trailing[0] = target + include_initial * step
        memcpy(target, source, length * step)
        call(loop, ((length - 1) * step // x[ITEMSIZE], target + step, trailing))
        target, source = target + length * step, source + length * step
