"""How many elements a node is about to make, so that too many can be refused before they are allocated."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any

from ...spec.errors import SpecError
from ...spec.formulas.functions import NODE_NAMES
from ...spec.op import OpSpec
from ...spec.program import COMPARISONS, Node
from ...spec.shapes import result_shape

_BROADCASTING = (*COMPARISONS, "logical_and", "logical_or", "where")


class Oversized(Exception):
    """A value that was not made, because it is past the interpreter's limit."""

    def __init__(self, name: str, elements: int) -> None:
        super().__init__(name, elements)
        self.name, self.elements = name, elements


def too_large(spec: OpSpec, elements: float, limit: float, when: str) -> SpecError:
    return SpecError(
        spec.file,
        spec.line,
        f"{spec.name} has a value of {elements:,.0f} elements {when}, past the limit of {limit:,.0f}. "
        "Name each long dimension instead of fixing its length, and give the real size with --shape. "
        "If an operand's value sets a length, give that operand a smaller 'below'",
    )


def elements_of(node: Node, args: Sequence[Any], ops: Mapping[str, OpSpec]) -> int:
    """0 for a node whose result is never larger than an operand."""
    op, attrs = node.op, dict(node.attrs)
    if op == "arange":
        return args[0].number("a length")
    if op == "concat":
        return sum(x.low.size for x in args)
    if op == "csr_to_dense":
        return prod(args[0].shape)
    if op == "csr_sum":
        return args[0].shape[1] if attrs["axis"] == 0 else 0
    if op == "take":
        x, indices = args
        return x.low.size // max(x.shape[attrs["axis"]], 1) * indices.low.size
    if op in NODE_NAMES and op not in _BROADCASTING:
        return 0
    return prod(result_shape("broadcast" if op in _BROADCASTING else ops[op].shape, [x.shape for x in args], attrs))
