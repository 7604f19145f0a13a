"""Tensors as compiled code sees them: descriptors of int64 words, with their memory and the ways to copy it.

A list is a count followed by that many words.
"""

import mmap

import numpy as np
from numba import types

from .native import Words, address_of, c_function, pointer, routine, stack, words

MAX_RANK = 64
DATA, OWNED, ITEMSIZE, RANK, SHAPE = range(5)
"""OWNED is the block to free, or 0 for memory that is another's."""
STRIDES = SHAPE + MAX_RANK
"""In bytes."""
DESCRIPTOR = STRIDES + MAX_RANK

# Python's raw allocator needs no GIL, is the same on every platform, and shows in tracemalloc.
_malloc, _free = c_function("PyMem_RawMalloc", 1), c_function("PyMem_RawFree", 1, types.void)
memcpy, memset = c_function("memcpy", 3), c_function("memset", 3)
_madvise = c_function("madvise", 3, types.int32)
_USE_HUGE_PAGES = getattr(mmap, "MADV_HUGEPAGE", 0)
"""With small pages, the faults of a large output take longer than computing it. Only Linux has the advice."""
_CACHE_LINE, _PAGE, _HUGE_PAGE = 64, mmap.PAGESIZE, 1 << 21


@routine
def new_memory(size: int) -> int:
    address = _malloc(size)
    if not address:
        raise MemoryError("no memory is left for a tensor")
    if _USE_HUGE_PAGES and size >= 2 * _HUGE_PAGE:
        _madvise(address & -_PAGE, size, _USE_HUGE_PAGES)
    return address


@routine
def release(value: Words) -> None:
    if value[OWNED]:
        _free(value[OWNED])
        value[OWNED] = 0


@routine
def product(value: Words, start: int, stop: int) -> int:
    """Of the lengths of the axes start..stop."""
    count = 1
    while start < stop:
        count *= value[SHAPE + start]
        start += 1
    return count


@routine
def size_of(value: Words) -> int:
    return product(value, 0, value[RANK])


@routine
def axis_of(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError("an axis is out of range")
    return axis + rank if axis < 0 else axis


@routine
def append_axis(value: Words, length: int, stride: int) -> None:
    rank = value[RANK]
    if rank == MAX_RANK:
        raise ValueError("a tensor has too many axes")
    value[RANK], value[SHAPE + rank], value[STRIDES + rank] = rank + 1, length, stride


@routine
def append_axes(value: Words, source: Words, start: int, stop: int) -> None:
    while start < stop:
        append_axis(value, source[SHAPE + start], source[STRIDES + start])
        start += 1


@routine
def view_of(view: Words, value: Words, start: int, stop: int) -> None:
    """The axes start..stop of the value, in memory that stays the value's."""
    view[DATA], view[OWNED], view[ITEMSIZE], view[RANK] = value[DATA], 0, value[ITEMSIZE], 0
    append_axes(view, value, start, stop)


@routine
def allocate(value: Words, itemsize: int) -> int:
    """Gives the value new memory for its shape, in C order, in place of any from an earlier iteration."""
    release(value)
    size, bound, axis = itemsize, 1.0, value[RANK]
    while axis:
        axis -= 1
        value[STRIDES + axis] = size
        size *= value[SHAPE + axis]
        bound *= value[SHAPE + axis]
    if bound > 2.0**58:
        raise MemoryError("a tensor is too large")
    slack = (_HUGE_PAGE if size >= 16 * _HUGE_PAGE else _CACHE_LINE) - 1
    value[OWNED] = new_memory(size + slack)
    value[DATA], value[ITEMSIZE] = (value[OWNED] + slack) & ~slack, itemsize
    return value[DATA]


@routine
def allocate_vector(value: Words, length: int, itemsize: int) -> int:
    value[RANK], value[SHAPE] = 1, length
    return allocate(value, itemsize)


@routine
def allocate_zeros(value: Words, itemsize: int) -> int:
    address = allocate(value, itemsize)
    memset(address, 0, size_of(value) * itemsize)
    return address


@routine
def merge_axes(view: Words) -> None:
    """Leaves the fewest axes, but at least one, that give the same elements in the same order."""
    rank, axis, last = view[RANK], 0, -1
    while axis < rank:
        length, stride = view[SHAPE + axis], view[STRIDES + axis]
        if length != 1:
            if last >= 0 and view[STRIDES + last] == stride * length:
                length *= view[SHAPE + last]
            else:
                last += 1
            view[SHAPE + last], view[STRIDES + last] = length, stride
        axis += 1
    view[RANK] = last + 1
    if last < 0:
        append_axis(view, 1, view[ITEMSIZE])


@routine
def is_dense(merged: Words) -> int:
    return merged[RANK] == 1 and merged[STRIDES] == merged[ITEMSIZE]


@routine
def locate(view: Words, position: int) -> int:
    """The address of an element, counted in row-major order."""
    address, axis = view[DATA], view[RANK] - 1
    while axis > 0:
        position, index = divmod(position, view[SHAPE + axis])
        address += index * view[STRIDES + axis]
        axis -= 1
    return address + position * view[STRIDES]


@routine
def move(target: int, target_step: int, source: int, source_step: int, count: int, itemsize: int) -> None:
    if target_step == source_step == itemsize:
        memcpy(target, source, count * itemsize)
        return
    while count:
        if itemsize == 1:
            pointer(target, np.uint8)[0] = pointer(source, np.uint8)[0]
        elif itemsize == 2:
            pointer(target, np.uint16)[0] = pointer(source, np.uint16)[0]
        elif itemsize == 4:
            pointer(target, np.uint32)[0] = pointer(source, np.uint32)[0]
        else:
            words(target)[0] = words(source)[0]
            if itemsize == 16:
                words(target)[1] = words(source)[1]
        target, source, count = target + target_step, source + source_step, count - 1


@routine
def transfer(merged: Words, start: int, count: int, buffer: int, writes: int) -> None:
    """Reads `count` elements of a view into a dense buffer or, if it `writes`, the other way."""
    last, itemsize = merged[RANK] - 1, merged[ITEMSIZE]
    length, step = merged[SHAPE + last], merged[STRIDES + last]
    run = length - start % length
    while count:
        if run > count:
            run = count
        if writes:
            move(locate(merged, start), step, buffer, itemsize, run, itemsize)
        else:
            move(buffer, itemsize, locate(merged, start), step, run, itemsize)
        start, count, buffer, run = start + run, count - run, buffer + run * itemsize, length


@routine
def copy(out: Words, value: Words) -> None:
    view = stack(DESCRIPTOR)
    view_of(view, value, 0, value[RANK])
    out[RANK] = 0
    append_axes(out, view, 0, view[RANK])
    merge_axes(view)
    transfer(view, 0, size_of(view), allocate(out, view[ITEMSIZE]), False)


@routine
def dense_data(value: Words, spare: Words) -> int:
    """The address of the elements in C order: the value's own, or those of a copy in `spare`."""
    view = stack(DESCRIPTOR)
    view_of(view, value, 0, value[RANK])
    merge_axes(view)
    if is_dense(view):
        return value[DATA]
    copy(spare, value)
    return spare[DATA]


@routine
def same_shape(x: Words, y: Words) -> int:
    axis = 0
    while axis < x[RANK] == y[RANK] and x[SHAPE + axis] == y[SHAPE + axis]:
        axis += 1
    return axis == x[RANK] == y[RANK]


@routine
def only_element(value: Words) -> int:
    """Its address."""
    if size_of(value) != 1:
        raise ValueError("a condition, bound, length or step must have one element")
    return value[DATA]


@routine
def set_scalar(out: Words, word: int, itemsize: int) -> None:
    """To the first bytes of `word`."""
    held = stack(1)
    held[0], out[RANK] = word, 0
    memcpy(allocate(out, itemsize), address_of(held), itemsize)
