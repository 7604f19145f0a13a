"""The values that a reference has computed, and the formula that they make."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from .numpy_dimensions import Dimensions, Polynomial, dimension
from .traced import Untraceable, tidied

_MOST_NODES = 5000
_WIDTH = 60
"""A longer expression gets a name."""
_IDENTIFIER = re.compile(r"\b[^\W\d]\w*")

ACTIVE: ContextVar["TracedGraph | None"] = ContextVar("graph", default=None)


@dataclass(eq=False)
class TracedValue:
    """A value, which never changes."""

    name: str
    shape: tuple[Any, ...]
    dtype: np.dtype[Any]
    replay: Callable[[], Any] | None = None
    """If it depends on no operand's values: computes it, which fixes the lengths that it depends on."""
    sources: frozenset[str] = frozenset()
    """The integer operands whose elements it holds."""
    is_never_negative: bool = False
    counts_to: Any = None
    """It is `arange` of this length."""


class TracedGraph:
    def __init__(self, arguments: Mapping[str, Array]) -> None:
        self.arguments, self.dimensions = arguments, Dimensions()
        self.below: dict[str, Any] = {}
        self.tables: dict[str, Array] = {}
        self.nodes: dict[str, TracedValue] = {}
        """By their code, in the order made."""

    def new_name(self, name: str) -> str:
        while name in self.arguments or name in self.dimensions.example:
            name += "_"
        return name

    def node(self, code: str, shape: Sequence[Any], dtype: np.dtype[Any]) -> TracedValue:
        if len(self.nodes) > _MOST_NODES:
            raise Untraceable(f"it takes over {_MOST_NODES:,} steps; write its loops as operations on whole arrays")
        if code not in self.nodes:
            self.nodes[code] = TracedValue(self.new_name(f"_{len(self.nodes)}"), tuple(shape), dtype)
        return self.nodes[code]

    def table(self, values: Array) -> str:
        for name, held in self.tables.items():
            if (held.dtype, held.shape) == (values.dtype, values.shape) and held.tobytes() == values.tobytes():
                return name
        self.tables[name := self.new_name(f"table{len(self.tables) + 1}")] = values.copy()
        return name

    def length_text(self, length: Polynomial) -> str:
        return tidied(str(self.dimensions.resolved(length)))

    def formula(self, results: Sequence[str], writes: Mapping[str, str]) -> str:
        """It returns the nodes named in `results`, and first assigns each of `writes` to its operand."""
        uses = Counter([*results, *writes.values()])
        for code, node in reversed(self.nodes.items()):
            if uses[node.name]:
                uses.update(_IDENTIFIER.findall(code))
        read_before_writes = {*results, *writes.values()} if writes else set()
        known = {name: f"({self.length_text(dimension(name))})" for name in self.dimensions.example}
        lines, numbers = [], count(1)
        for code, node in self.nodes.items():
            if uses[node.name]:
                text = tidied(_IDENTIFIER.sub(lambda word: known.get(word[0], word[0]), code))
                is_long = len(text) > _WIDTH and node.name not in results
                if uses[node.name] > 1 or is_long or node.name in read_before_writes:
                    lines.append(f"{(name := self.new_name(f't{next(numbers)}'))} = {text}")
                    text = name
                known[node.name] = f"({text})"
        lines += [tidied(f"assign({operand}, {known.get(name, name)})") for operand, name in writes.items()]
        if results:
            lines.append("return " + ", ".join(tidied(known.get(name, name)) for name in results))
        elif writes:
            lines.append("return")
        return "\n".join(lines) + "\n"


def names_in(code: str) -> set[str]:
    return set(_IDENTIFIER.findall(code))


def active() -> TracedGraph:
    graph = ACTIVE.get()
    assert graph
    return graph
