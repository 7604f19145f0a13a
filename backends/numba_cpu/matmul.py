"""The step that multiplies stacks of matrices, of any layout.

The result is made in tiles whose totals stay in registers. Their factors are first copied into the order in which they
are read: a block of the right matrix, which stays in the L2 cache, and a strip of the left one, which stays in L1.
A matrix that multiplies a vector is read only once, so it is read where it lies.
"""

from .lanes import LANES_SIZE
from .native import Words, address_of, call, routine, stack, words
from .threads import parts_for, run_in_parts
from .values import (
    DESCRIPTOR,
    ITEMSIZE,
    RANK,
    SHAPE,
    STRIDES,
    allocate_vector,
    allocate_zeros,
    append_axis,
    locate,
    memcpy,
    memset,
    move,
    size_of,
    view_of,
)
from .walks import DETAILS, LOOP, broadcast, new_job, operand_view

TILE_ROWS = 6
"""Each takes two registers. With those for the factors, that fills the 16 of AVX2."""
DEPTH = 256
"""The terms that a tile takes at a time."""
_BLOCK_WIDTH = 2048
_BLOCK_SIZE = DEPTH * _BLOCK_WIDTH
"""Bytes."""
_TILE_WORDS, _STRIP_WORDS = TILE_ROWS * LANES_SIZE // 8, TILE_ROWS * DEPTH

# A side is x with its rows, or y with its columns: the number of these lines, and the bytes between lines and terms.
_LINES, _LINE_STEP, _TERM_STEP, _SIDE = range(4)
_TARGET, _SIZE, _INNER, _LEFT, _RIGHT, _BLOCKS, _VECTOR_LOOP, _DETAILS = range(8)
"""SIZE is that of an element. BLOCKS is memory for a block for each part."""


@routine
def _pack(block: int, source: int, side: Words, depth: int, width: int, size: int) -> None:
    """Copies `width` bytes of columns into panels of `depth` rows, each as wide as a tile, following memory."""
    line_step, term_step, column = side[_LINE_STEP], side[_TERM_STEP], 0
    memset(block + (width & -LANES_SIZE) * depth, 0, LANES_SIZE * depth if width % LANES_SIZE else 0)
    if line_step != size:
        while column < width:
            panel = block + (column & -LANES_SIZE) * depth
            move(panel + column % LANES_SIZE, LANES_SIZE, source, term_step, depth, size)
            source, column = source + line_step, column + size
        return
    for term in range(depth):
        for column in range(0, width, LANES_SIZE):
            length = LANES_SIZE if width - column > LANES_SIZE else width - column
            memcpy(block + column * depth + term * LANES_SIZE, source + term * term_step + column, length)


@routine
def _add_tiles(loop: int, target: int, step: int, rows: int, width: int, strip: int, block: int, depth: int) -> None:
    """Adds a strip times a block to the target. A tile that would pass its edge is made in a buffer."""
    buffer, column = address_of(stack(_TILE_WORDS)), 0
    while column < width:
        panel, length = block + column * depth, LANES_SIZE if width - column > LANES_SIZE else width - column
        if rows == TILE_ROWS and length == LANES_SIZE:
            call(loop, (target + column, step, strip, panel, depth))
        else:
            memset(buffer, 0, 8 * _TILE_WORDS)
            for row in range(rows):
                memcpy(buffer + row * LANES_SIZE, target + row * step + column, length)
            call(loop, (buffer, LANES_SIZE, strip, panel, depth))
            for row in range(rows):
                memcpy(target + row * step + column, buffer + row * LANES_SIZE, length)
        column += LANES_SIZE


@routine
def _multiply(loop: int, details: Words, target: int, x: int, y: int, rows: int, block: int) -> None:
    left, right, size, inner = words(details[_LEFT]), words(details[_RIGHT]), details[_SIZE], details[_INNER]
    strip, step = address_of(stack(_STRIP_WORDS)), right[_LINES] * size
    for column in range(0, step, _BLOCK_WIDTH):
        width = _BLOCK_WIDTH if step - column > _BLOCK_WIDTH else step - column
        for term in range(0, inner, DEPTH):
            depth = DEPTH if inner - term > DEPTH else inner - term
            _pack(block, y + term * right[_TERM_STEP] + column // size * right[_LINE_STEP], right, depth, width, size)
            for top in range(0, rows, TILE_ROWS):
                height = TILE_ROWS if rows - top > TILE_ROWS else rows - top
                for row in range(TILE_ROWS):  # Past the last row, any row will do.
                    source = x + (top + row if row < height else top) * left[_LINE_STEP] + term * left[_TERM_STEP]
                    move(strip + row * DEPTH * size, size, source, left[_TERM_STEP], depth, size)
                _add_tiles(loop, target + top * step + column, step, height, width, strip, block, depth)


@routine
def _multiply_part(job: Words, part: int, start: int, stop: int) -> None:
    """Its range counts rows, through the whole stack."""
    details = words(job[DETAILS])
    left, right, size = words(details[_LEFT]), words(details[_RIGHT]), details[_SIZE]
    line_step, term_step, inner = left[_LINE_STEP], left[_TERM_STEP], details[_INNER]
    block, gathers = details[_BLOCKS] + part * _BLOCK_SIZE, right[_TERM_STEP] != size
    has_dense_lines = line_step == size or term_step == size
    by_vector = right[_LINES] == 1 and has_dense_lines and (not gathers or inner * size <= _BLOCK_SIZE)
    while start < stop:
        matrix, row = divmod(start, left[_LINES])
        rows = left[_LINES] - row if left[_LINES] - row < stop - start else stop - start
        x, y = locate(operand_view(job, 0), matrix) + row * line_step, locate(operand_view(job, 1), matrix)
        target = details[_TARGET] + start * right[_LINES] * size
        if by_vector:
            if gathers:
                move(block, size, y, right[_TERM_STEP], inner, size)
            call(details[_VECTOR_LOOP], (target, rows, x, line_step, term_step, block if gathers else y, inner))
        else:
            _multiply(job[LOOP], details, target, x, y, rows, block)
        start += rows


@routine
def _describe(side: Words, out: Words, matrix: Words, line_axis: int, term_axis: int) -> None:
    """A vector stands for one line, and gives `out` no axis."""
    side[_LINES], side[_LINE_STEP], side[_TERM_STEP] = 1, 0, matrix[STRIDES + term_axis]
    if matrix[RANK] > 1:
        side[_LINES], side[_LINE_STEP] = matrix[SHAPE + line_axis], matrix[STRIDES + line_axis]
        append_axis(out, side[_LINES], 0)


def matmul(
    out: Words, x: Words, y: Words, tile_loop: int, vector_loop: int, threads: int, spare: Words, blocks: Words
) -> None:
    x_batch, y_batch = x[RANK] - 2 if x[RANK] > 2 else 0, y[RANK] - 2 if y[RANK] > 2 else 0
    if not x[RANK] or not y[RANK] or x[SHAPE + x[RANK] - 1] != y[SHAPE + y_batch]:
        raise ValueError("the matrices have no inner dimension in common")
    lefts, rights, batches, details = stack(DESCRIPTOR), stack(DESCRIPTOR), stack(3), stack(_DETAILS)
    view_of(lefts, x, 0, x_batch)
    view_of(rights, y, 0, y_batch)
    batches[0], batches[1], batches[2] = 2, address_of(lefts), address_of(rights)
    batch, left, right = stack(DESCRIPTOR), stack(_SIDE), stack(_SIDE)
    broadcast(batch, batches)
    broadcast(out, batches)
    _describe(left, out, x, x_batch, x[RANK] - 1)
    _describe(right, out, y, y_batch + 1, y_batch)
    if left[_LINES] == 1:  # The result lies in memory as its transpose does, which is a matrix times a vector.
        left, right, batches[1], batches[2] = right, left, batches[2], batches[1]
    details[_TARGET] = allocate_zeros(out, x[ITEMSIZE])
    details[_SIZE], details[_INNER] = x[ITEMSIZE], y[SHAPE + y_batch]
    details[_LEFT], details[_RIGHT], details[_VECTOR_LOOP] = address_of(left), address_of(right), vector_loop
    products = size_of(out) * details[_INNER]
    if products:  # A product costs far less than an element of a map, which has to pass through memory.
        job, parts = new_job(spare, tile_loop, batches, batch, words(0), 0), parts_for(products // 64, threads)
        job[DETAILS], details[_BLOCKS] = address_of(details), allocate_vector(blocks, parts, _BLOCK_SIZE)
        run_in_parts(address_of(_multiply_part), job, size_of(batch) * left[_LINES], parts)
