"""What a tracer makes of a reference. Each library has a module with the two functions of `Tracer`."""

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from ...spec.dtypes import Array
from ...spec.errors import UsageError

Flat = Callable[..., Sequence[Any]]
"""Takes arrays by position, and returns a sequence of arrays."""


def tidied(code: str) -> str:
    """Without needless brackets."""
    return ast.unparse(ast.parse(code))


class Untraceable(UsageError):
    """It names what the reference did that no formula can say, and the line that did it."""


@dataclass
class Traced:
    operands: dict[str, dict[str, Any]]
    """As in a spec, in the order given. Each has a `shape` and a `dtype`, and indices have `below`."""
    formula: str
    lengths: dict[str, int]
    """The example's, for each dimension that is free. One is named after the first axis that has it, as `x_0`."""
    conditions: list[str] = field(default_factory=list)
    """On those dimensions, as in a spec's `domain`."""
    tables: dict[str, Array] = field(default_factory=dict)
    """The arrays that the reference holds and that are no operands, by their names in the formula."""
    domain: list[str] = field(default_factory=list)
    """On the operands' values, where an op of the reference needs that."""
    allows: list[str] = field(default_factory=list)
    """The relaxations that the reference itself runs under, such as `tf32`."""


class Tracer(Protocol):
    def trace(self, function: Flat, arguments: Mapping[str, Any], held: Mapping[str, Any]) -> Traced:
        """`function` takes the `arguments`, and reaches the `held` arrays by itself, as a module does its parameters.

        The operands are the former and then the latter, whose shapes are fixed. Nothing is computed or changed.
        Raises Untraceable.
        """
        ...

    def in_float64(self) -> AbstractContextManager[Any]:
        """Within it, a reference that is given float64 stays in that, whatever it converts to or holds."""
        ...
