"""The steps that walk a generated loop over tensors of any shape and layout, to map or to sum.

A loop(count, target, sources) sees only dense memory, so it is small and vectorizes. The walk hands it a chunk at a
time, and passes the chunks of broadcast or strided operands through buffers that stay in the cache.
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
    allocate_zeros,
    append_axis,
    axis_of,
    is_dense,
    memset,
    merge_axes,
    same_shape,
    size_of,
    transfer,
    view_of,
)

CHUNK = 2048
"""Elements."""
_WIDEST = 16
"""Bytes in an element."""

# A job is what its threads share. After these words come the operands' views, then each part's scratch memory.
_LOOP, _OPERANDS, _PARTS, _SCRATCH, _SCRATCH_SIZE, _TARGET = range(6)
_FINISH, _TOTAL_SIZE, _TERMS, _PARTIALS, _VIEWS = range(6, 11)


@routine
def _view(job: Words, operand: int) -> Words:
    return words(address_of(job) + 8 * (_VIEWS + operand * DESCRIPTOR))


@routine
def _broadcast(space: Words, operands: Words) -> None:
    """Gives `space` the shape to which the operands broadcast."""
    space[RANK] = 0
    for at in range(operands[0]):
        while space[RANK] < words(operands[at + 1])[RANK]:
            append_axis(space, 1, 0)
    for at in range(operands[0]):
        operand = words(operands[at + 1])
        for axis in range(operand[RANK]):
            length, place = operand[SHAPE + axis], SHAPE + space[RANK] - operand[RANK] + axis
            if space[place] == 1:
                space[place] = length
            elif length != 1 and length != space[place]:
                raise ValueError("the operands' shapes do not broadcast")


@routine
def _new_job(spare: Words, loop: int, operands: Words, space: Words, order: Words, parts: int) -> Words:
    """The walk visits the axes of `space` in `order`."""
    count = operands[0]
    scratch_size = _WIDEST * (CHUNK + count)
    for at in range(count):
        scratch_size += CHUNK * words(operands[at + 1])[ITEMSIZE]
    shared = 8 * (_VIEWS + count * DESCRIPTOR)
    job = words(allocate_vector(spare, shared + parts * scratch_size, 1))
    job[_LOOP], job[_OPERANDS], job[_PARTS] = loop, count, parts
    job[_SCRATCH], job[_SCRATCH_SIZE] = spare[DATA] + shared, scratch_size
    for at in range(count):
        operand, view = words(operands[at + 1]), _view(job, at)
        view_of(view, operand, 0, 0)
        for place in range(space[RANK]):
            axis = order[place] - space[RANK] + operand[RANK]
            repeats = axis < 0 or operand[SHAPE + axis] == 1
            append_axis(view, space[SHAPE + order[place]], 0 if repeats else operand[STRIDES + axis])
        merge_axes(view)
    return job


@routine
def _scratch(job: Words, part: int) -> int:
    """It holds a chunk of results, the loop's sources, and a chunk of each operand."""
    return job[_SCRATCH] + part * job[_SCRATCH_SIZE]


@routine
def _sources(job: Words, scratch: int, start: int, count: int, is_first: int) -> Words:
    """For each operand, the address of a dense chunk."""
    sources = words(scratch + _WIDEST * CHUNK)
    buffer = scratch + _WIDEST * (CHUNK + job[_OPERANDS])
    for at in range(job[_OPERANDS]):
        view = _view(job, at)
        sources[at] = buffer
        if is_dense(view):
            sources[at] = view[DATA] + start * view[ITEMSIZE]
        elif is_first or view[RANK] > 1 or view[STRIDES]:  # A scalar fills its buffer once.
            transfer(view, start, count, buffer, False)
        buffer += CHUNK * view[ITEMSIZE]
    return sources


@routine
def _map_part(job: Words, part: int, start: int, stop: int) -> None:
    target, scratch, position = words(job[_TARGET]), _scratch(job, part), start
    while position < stop:
        count = CHUNK if stop - position > CHUNK else stop - position
        sources = _sources(job, scratch, position, count, position == start)
        if is_dense(target):
            call(job[_LOOP], (count, target[DATA] + position * target[ITEMSIZE], sources))
        else:
            transfer(target, position, count, scratch, False)
            call(job[_LOOP], (count, scratch, sources))
            transfer(target, position, count, scratch, True)
        position += count


@routine
def _map(out: Words, operands: Words, loop: int, threads: int, spare: Words) -> None:
    target, order, size = stack(DESCRIPTOR), stack(MAX_RANK), size_of(out)
    for axis in range(out[RANK]):
        order[axis] = axis
    job = _new_job(spare, loop, operands, out, order, parts_for(size, threads))
    view_of(target, out, 0, out[RANK])
    merge_axes(target)
    job[_TARGET] = address_of(target)
    run_in_parts(address_of(_map_part), job, size, job[_PARTS])


def map_new(out: Words, itemsize: int, operands: Words, loop: int, threads: int, spare: Words) -> None:
    _broadcast(out, operands)
    allocate(out, itemsize)
    _map(out, operands, loop, threads, spare)


def map_in_place(ref: Words, operands: Words, loop: int, threads: int, spare: Words) -> None:
    value = stack(DESCRIPTOR)
    _broadcast(value, operands)
    if value[RANK] and not same_shape(value, ref):
        raise ValueError("the value must have the shape of its target, or be a scalar")
    _map(ref, operands, loop, threads, spare)


@routine
def _sum_part(job: Words, part: int, start: int, stop: int) -> None:
    """Its range counts whole sums or, where the job has partial sums, terms."""
    out, terms, partials = words(job[_TARGET]), job[_TERMS], job[_PARTIALS]
    if not partials:
        start, stop = start * terms, stop * terms
    total, finished, position, group = stack(2), stack(1), start, start // terms
    total[0], total[1], finished[0] = 0, 0, address_of(total)
    while position < stop:
        ready = CHUNK if stop - position > CHUNK else stop - position
        sources = _sources(job, _scratch(job, part), position, ready, position == start)
        while ready:
            left = (group + 1) * terms - position
            count = left if left < ready else ready
            into = partials + (group * job[_PARTS] + part) * job[_TOTAL_SIZE] if partials else address_of(total)
            call(job[_LOOP], (count, into, sources))
            if count == left and not partials:
                call(job[_FINISH], (1, out[DATA] + group * out[ITEMSIZE], finished))
                total[0] = total[1] = 0
            for at in range(job[_OPERANDS]):
                sources[at] += count * _view(job, at)[ITEMSIZE]
            position, ready, group = position + count, ready - count, group + (count == left)


def add_up(
    out: Words,
    itemsize: int,
    operands: Words,
    axes: Words,
    keepdims: int,
    loop: int,
    fold: int,
    finish: int,
    total_size: int,
    threads: int,
    spare: Words,
    pieces: Words,
) -> None:
    """`loop` adds terms to a total, `fold` adds totals, and `finish` rounds one. A count of -1 in `axes` means all."""
    space, order, reduced, source = stack(DESCRIPTOR), stack(MAX_RANK), stack(MAX_RANK), stack(1)
    _broadcast(space, operands)
    rank = space[RANK]
    for axis in range(rank):
        reduced[axis] = axes[0] < 0
    for at in range(axes[0]):
        axis = axis_of(axes[at + 1], rank)
        if reduced[axis]:
            raise ValueError("an axis is named twice")
        reduced[axis] = True
    # The kept axes go first, so that the terms of each sum are consecutive.
    kept, summed, terms, out[RANK] = 0, 0 if axes[0] < 0 else rank - axes[0], 1, 0
    for axis in range(rank):
        if reduced[axis]:
            order[summed], summed, terms = axis, summed + 1, terms * space[SHAPE + axis]
        else:
            order[kept], kept = axis, kept + 1
        if keepdims or not reduced[axis]:
            append_axis(out, 1 if reduced[axis] else space[SHAPE + axis], 0)
    sums = size_of(out)
    if not sums * terms:
        allocate_zeros(out, itemsize)
        return
    allocate(out, itemsize)
    parts = parts_for(sums * terms, threads)
    job = _new_job(spare, loop, operands, space, order, parts)
    job[_TARGET], job[_FINISH] = address_of(out), finish
    job[_TOTAL_SIZE], job[_TERMS], job[_PARTIALS] = total_size, terms, 0
    if sums >= parts:
        run_in_parts(address_of(_sum_part), job, sums, parts)
        return
    # Too few sums to share out: each thread adds a piece, and the pieces are then added.
    partials = job[_PARTIALS] = allocate_vector(pieces, sums * parts, total_size)
    memset(partials, 0, sums * parts * total_size)
    run_in_parts(address_of(_sum_part), job, sums * terms, parts)
    for group in range(sums):
        total = partials + group * parts * total_size
        source[0] = total + total_size
        call(fold, (parts - 1, total, source))
        source[0] = total
        call(finish, (1, out[DATA] + group * itemsize, source))
