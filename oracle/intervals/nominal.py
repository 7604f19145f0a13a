"""True values in float64, for calls that are too large for multiprecision."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...spec.program import Node
from .bounds import Bounds
from .interpreter import Interpreter
from .sparse import Csr


def as_point(x: Any) -> Any:
    return replace(x, values=as_point(x.values)) if isinstance(x, Csr) else Bounds.of(x.nominal, x.dtype)


class NominalInterpreter(Interpreter):
    """Each node starts from points. From wide bounds, some rules would take the middle for the true value."""

    def node(self, node: Node, args: Sequence[Any]) -> Any:
        made = super().node(node, args)
        if node.blocks or not node.result:
            return made
        return tuple(map(as_point, made)) if node.later_results else as_point(made)
