"""Follows the indices that a sort or a search chooses to the outputs that show them, and reads them back from those."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...spec.dtypes import DTYPES, Array, Shape
from ...spec.op import OpSpec
from ...spec.program import Node, Program, walk
from . import uses
from .bounds import Bounds
from .ordering import Picks


class ChoiceOrigin(NamedTuple):
    """Of a value that only holds elements of a choice."""

    choice: str
    """The name of the chosen indices."""
    shape: Shape
    """Theirs."""
    numbers: Array
    """For each element of the value, which of them it is, counted in row-major order."""


def is_choice(node: Node, ops: Mapping[str, OpSpec]) -> bool:
    """Whether its last result is indices that ties or rounding can leave open."""
    return node.op == "sort_axis" or (
        node.result_dtype == "int64" and node.op in ops and ops[node.op].shape == "search"
    )


def _passes_on_alone(node: Node) -> bool:
    """Whether its results hold elements of its first argument, and nothing else."""
    return uses.passes_on(node) and node.op not in ("concat", "pad_axis")


@lru_cache(maxsize=256)
def _shown(text: str) -> set[str]:
    """The names whose elements may reach an output as they are. In a loop, one name stands for many values."""
    program = Program.parse(text)
    changed = {name for node in walk(program.nodes) if node.in_place or node.op == "carry" for name in node.results}
    shown = set(program.outputs) - changed
    for node in reversed(program.nodes):
        keeps_indices = all(DTYPES[dtype].is_integer for dtype in node.result_dtypes.values())
        if _passes_on_alone(node) and keeps_indices and shown & set(node.results):
            shown |= {node.args[0]} - changed
    return shown - {name for node in program.nodes if node.blocks for inner in walk([node]) for name in inner.results}


class Choices:
    def __init__(self, program: Program, ops: Mapping[str, OpSpec]) -> None:
        self._shown, self._ops = _shown(program.text), ops
        self.origins: dict[str, ChoiceOrigin] = {}

    def follow(self, node: Node, args: Sequence[Any], made: Any, rule: Callable[[Node, Sequence[Any]], Any]) -> None:
        """Notes the origin of a node's results. Running a move on the elements' numbers shows where each goes."""
        if self._shown.isdisjoint(node.results):
            return
        if is_choice(node, self._ops) and node.results[-1] in self._shown:
            indices = made[-1] if node.later_results else made
            if not indices.is_point:
                numbers = np.arange(indices.low.size).reshape(indices.shape)
                self.origins[node.results[-1]] = ChoiceOrigin(node.results[-1], indices.shape, numbers)
        elif _passes_on_alone(node) and (origin := self.origins.get(node.args[0])):
            if node.op == "astype":
                if args[0].high.max(initial=0) <= made.dtype.max:
                    self.origins[node.result] = origin
            elif all(x.is_point for x in args[1:]):
                moved = rule(node, [Bounds.of(origin.numbers), *args[1:]])
                for name, numbers in zip(node.results, moved if node.later_results else [moved], strict=True):
                    self.origins[name] = origin._replace(numbers=numbers.low)


def picks_in(outputs: Sequence[tuple[ChoiceOrigin, Array]]) -> dict[str, Picks]:
    """By choice. Where two outputs show one index, the first counts, and the other must agree with it."""
    picks: dict[str, Picks] = {}
    for (choice, shape, numbers), got in reversed(outputs):
        if got.size == numbers.size and got.dtype.kind in "iu":
            own = picks.setdefault(choice, Picks(np.zeros(shape, np.int64), np.zeros(shape, bool)))
            own.indices.put(numbers, got.astype(np.int64))
            own.known.put(numbers, True)
    return picks
