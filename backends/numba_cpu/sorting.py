"""The step that sorts: a stable merge sort of indices, by whole numbers that are in the order of the values."""

from .native import Words, routine, words
from .values import DATA, RANK, SHAPE, allocate, allocate_vector, append_axes, axis_of, only_element, product

SIGNED, UNSIGNED, FLOAT = range(3)
"""What the 64 bits of a value are."""
_SIZE_BITS = 2**63 - 1
_INFINITY = 0x7FF << 52


@routine
def _key(word: int, kind: int) -> int:
    """Both zeros have one, and every NaN has the largest."""
    if kind != FLOAT:
        return word if kind == SIGNED else word ^ ~_SIZE_BITS
    size = word & _SIZE_BITS
    return _SIZE_BITS if size > _INFINITY else -size if word < 0 else size


@routine
def _merge_runs(keys: Words, source: Words, target: Words, length: int, width: int) -> None:
    for start in range(0, length, 2 * width):
        middle = start + width if start + width < length else length
        stop = middle + width if middle + width < length else length
        left, right = start, middle
        for at in range(start, stop):
            if right == stop or (left < middle and keys[source[left]] <= keys[source[right]]):
                target[at], left = source[left], left + 1
            else:
                target[at], right = source[right], right + 1


def argsort(out: Words, x: Words, count: Words, axis: int, kind: int, descending: int, spare: Words) -> None:
    """The first `count` indices along the axis. x is dense, and has 64 bits to an element."""
    axis, kept, out[RANK] = axis_of(axis, x[RANK]), words(only_element(count))[0], 0
    length, inner = x[SHAPE + axis], product(x, axis + 1, x[RANK])
    if not 0 <= kept <= length:
        raise ValueError("more elements are asked for than the axis has")
    append_axes(out, x, 0, x[RANK])
    out[SHAPE + axis] = kept
    results, values, room = words(allocate(out, 8)), words(x[DATA]), allocate_vector(spare, 3 * length, 8)
    if not kept:
        return
    keys, source, target = words(room), room + 8 * length, room + 16 * length
    for row in range(product(x, 0, axis) * inner):
        outer, column, width = row // inner, row % inner, 1
        for at in range(length):
            keys[at], words(source)[at] = _key(values[(outer * length + at) * inner + column], kind) ^ -descending, at
        while width < length:
            _merge_runs(keys, words(source), words(target), length, width)
            source, target, width = target, source, 2 * width
        for at in range(kept):
            results[(outer * kept + at) * inner + column] = words(source)[at]
