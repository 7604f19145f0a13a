"""How many elements a node is about to make, so that too many can be refused before they are allocated."""

from collections.abc import Mapping, Sequence
from math import prod

from ...spec.errors import SpecError
from ...spec.inference import inferred
from ...spec.op import OpSpec
from ...spec.primitives import Static
from ...spec.program import Node
from .bounds import Bounds
from .sparse import Csr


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


def elements_of(node: Node, args: Sequence[Bounds | Csr], ops: Mapping[str, OpSpec]) -> int:
    """Of its largest dense result. Raises UsageError if the shapes do not fit."""
    results = inferred(node, [_static(x) for x in args], ops)
    return 0 if node.form == "csr" else max((prod(x.shape) for x in results), default=0)


def _static(x: Bounds | Csr) -> Static:
    if isinstance(x, Csr):
        return Static(x.shape, entries=x.indices.size)
    is_known = x.low.size == 1 and x.dtype.is_integer and x.low.item() == x.high.item()
    return Static(x.shape, x.low.item() if is_known else None)
