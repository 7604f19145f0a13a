"""Runs a table of steps: from Python one at a time, or from one generated function that holds the control flow."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numba

from .cache import cached, defined_in
from .native import call, routine, signature_of, words
from .values import release

ARGUMENTS = 12
ROW = 2 + ARGUMENTS
"""Words for a step: its function, the list of values to release after it, and its arguments."""


class Branch(NamedTuple):
    op: str
    """`while` or `if`, whose blocks are as in a program."""
    test: int
    blocks: tuple["Flow", ...]


Flow = tuple[int | Branch, ...]
"""A number is a row of the table."""


@routine
def run_step(table: int, row: int) -> int:
    w = words(table + 8 * ROW * row)
    result = call(w[0], (w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13]))
    dying = words(w[1])
    for at in range(dying[0]):
        release(words(dying[at + 1]))
    return result


def _one_step(table: int, row: int) -> int:
    return run_step(table, row)


@cache
def _for_python(function: Callable[..., int | None]) -> Callable[..., int | None]:
    return cached(numba.njit, signature_of(function), function, nogil=True, no_cfunc_wrapper=True)


def step_by_step(flow: Flow) -> Callable[[int], object]:
    step = _for_python(_one_step)

    def run(table: int, items: Flow = flow) -> None:
        for item in items:
            if isinstance(item, int):
                step(table, item)
            elif item.op == "if":
                run(table, item.blocks[0 if step(table, item.test) else 1])
            else:
                run(table, item.blocks[0])
                while step(table, item.test):
                    run(table, item.blocks[1] + item.blocks[0])

    return run


def _indented(lines: Sequence[str]) -> Iterator[str]:
    return (f"    {line}" for line in lines or ["pass"])


def _lines(flow: Flow) -> list[str]:
    lines: list[str] = []
    for item in flow:
        if isinstance(item, int):
            lines.append(f"run_step(table, {item})")
            continue
        test, (first, second) = f"run_step(table, {item.test})", map(_lines, item.blocks)
        if item.op == "if":
            lines += [f"if {test}:", *_indented(first), "else:", *_indented(second)]
        else:
            lines += ["while True:", *_indented([*first, f"if not {test}:", "    break", *second])]
    return lines


@cache
def as_one_function(flow: Flow) -> Callable[[int], object]:
    """Everything but the control flow is in the table, so dtypes and even programs share a function."""
    lines = [f"from {__name__} import run_step", "", "def kernel(table: int) -> None:", *_indented(_lines(flow)), ""]
    return _for_python(defined_in("\n".join(lines)))
