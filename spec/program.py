"""The program form: a small typed graph of ops. A single op is a program of one node.

primitives.py and docs/programs.md list the nodes that are not ops with a spec of their own.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

from .dtypes import DTYPES
from .primitives import COMPARISONS as COMPARISONS
from .primitives import PRIMITIVES
from .primitives import SUMMARIES as SUMMARIES

MODES = ("eager", "graph", "fused", "low_precision")
VIEWS = tuple(name for name, primitive in PRIMITIVES.items() if primitive.may_view)
BACKWARD = "_backward"
"""Ends the name of the op that gives the gradients of another."""
REQUIRES_GRAD = "requires_grad"
"""That op's attribute with the names of the operands whose gradients it gives; None for all the floats."""
RETAIN_GRAPH = "retain_graph"
"""Under autograd, its attribute that has the backward pass run twice, and give the second one's gradients."""
CSR_PARTS = ("indptr", "indices", "values", "shape")
_SUMS = ("sum", "mean", "var", "csr_sum")
_SCALES_BY = {"divide": 1, "assign_div": 1, "reciprocal": 0, "rsqrt": 0, "log": 0, "log2": 0}
"""The position of the operand that each op divides by, or takes the logarithm of."""
_RARE_FIELDS = (
    "later_results", "rounds_to", "input_ulp", "moved_below", "operand_of", "any_zero_sign",
    "is_kink", "is_detached", "implied", "listed", "returns_list", "upstream", "labels",
)  # fmt: skip
"""These are in a program's text only where they are set."""

Slot = tuple[int, str, str]
"""Names an array that a program leaves behind: which of the calls in a row, a label, and a part if it has any."""


def slot_in_words(slot: Slot) -> str:
    call, label, part = slot
    words = f"the {part} of {label}" if part else label
    return f"{words} in call {call + 1}" if call else words


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    scalar: bool = False
    """The caller passes a Python number, which converts straight to `dtype`."""
    form: str = "tensor"
    """Or `tuple` or `string`: a Python value, which nodes treat as a vector of its items or code points."""


@dataclass(frozen=True)
class Node:
    op: str
    args: tuple[str, ...]
    """Names of inputs or of earlier nodes' results."""
    result: str
    """Empty for `while`, `if` and summaries. Only `carry` and in-place ops give a name that is in use."""
    dtype: str
    """The dtype of the data operands."""
    attrs: tuple[tuple[str, Any], ...] = ()
    in_place: bool = False
    """The op writes into its first argument, and that is its result."""
    result_dtype: str = ""
    """Where it is not `dtype`. A single op that may give one of two dtypes leaves it empty."""
    form: str = "tensor"
    """Of the result; or `number`, `tuple`, `string` or `csr`."""
    blocks: tuple[tuple["Node", ...], ...] = ()
    """`while`: the nodes that compute its condition, then its body. `if`: its two branches."""
    spelling: str = ""
    """The augmented assignment that the formula used, such as `+=`."""
    later_results: tuple[tuple[str, str], ...] = ()
    """The name and the dtype of each result after the first. They have the first one's form."""
    rounds_to: str = ""
    """A dtype narrower than its own, to which a fused kernel may round its result. Only the oracle reads it."""
    input_ulp: float = 0
    """On an `astype` to the same dtype: how far a fused kernel may move the value. Only the oracle reads it."""
    moved_below: float = 0
    """If given, only elements smaller than this move."""
    operand_of: tuple[str, ...] = ()
    """On an `astype` to the same dtype: a called composite and its operand, whose domain the value must lie in. Only
    the oracle and the generator read it."""
    any_zero_sign: bool = False
    """On an `astype` to the same dtype: a zero may have either sign. Only the oracle reads it."""
    is_kink: bool = False
    """On a comparison in a backward pass: at a tie, either answer gives a subgradient. Only the oracle reads it."""
    is_detached: bool = False
    """On an `astype` to the same dtype: no gradient flows through it."""

    @cached_property
    def results(self) -> tuple[str, ...]:
        """The names of all its results."""
        return tuple(self.result_dtypes)

    @cached_property
    def result_dtypes(self) -> Mapping[str, str]:
        """The dtype of each result, by name and in order."""
        if not self.result:
            return {}
        return {self.result: self.result_dtype or self.dtype, **dict(self.later_results)}


def walk(nodes: Iterable[Node]) -> Iterator[Node]:
    """The nodes, and those in their blocks."""
    for node in nodes:
        yield node
        for block in node.blocks:
            yield from walk(block)


@dataclass(frozen=True)
class Program:
    """Nodes take effect in order. Shapes belong to a call, so one compiled program serves them all."""

    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]
    formula: str = ""
    """The code that the nodes come from; empty for a single op."""
    attrs: tuple[tuple[str, Any], ...] = ()
    """The attributes that the formula was read with, or of a single op whose node has others."""
    implied: tuple[str, ...] = ()
    """Those of them that follow from the operands, so that a plain function is not passed them."""
    listed: int = 0
    """If given, a plain function is passed this many of the inputs, as one list, and no others."""
    returns_list: bool = False
    """A plain function returns a sequence even of one output."""
    upstream: int = 0
    """Of a backward pass: how many of the last inputs are upstream gradients. A plain function gets those first."""
    labels: tuple[str, ...] = ()
    """What to call each output, if not by its number."""

    @cached_property
    def written(self) -> tuple[int, ...]:
        """Positions of the inputs that the program changes."""
        targets = {node.args[0] for node in walk(self.nodes) if node.in_place}
        return tuple(position for position, given in enumerate(self.inputs) if given.name in targets)

    @cached_property
    def records(self) -> bool:
        """Whether it has summaries, so that a list of (tag, step, value) follows its outputs."""
        return any(node.op in SUMMARIES for node in walk(self.nodes))

    @cached_property
    def normalises(self) -> bool:
        """Whether it divides by a value that comes of a sum, or takes its logarithm, as a softmax or a norm does."""
        summed = set[str]()
        for node in walk(self.nodes):
            if node.op in _SCALES_BY and node.args[_SCALES_BY[node.op]] in summed:
                return True
            if node.op in _SUMS or (node.op != "size" and summed.intersection(node.args)):
                summed.update(node.results)
        return False

    @cached_property
    def forms(self) -> dict[str, str]:
        """The form of each named value."""
        given = {each.name: "number" if each.scalar else each.form for each in self.inputs}
        return given | {name: node.form for node in walk(self.nodes) for name in node.results}

    @cached_property
    def dtypes(self) -> dict[str, str]:
        """The dtype of each named value."""
        given = {each.name: each.dtype for each in self.inputs}
        return given | {name: dtype for node in walk(self.nodes) for name, dtype in node.result_dtypes.items()}

    def carries_gradient(self, name: str) -> bool:
        dtype = DTYPES[self.dtypes[name]] if self.forms[name] == "tensor" else None
        return dtype is not None and dtype.kind == "float" and not dtype.is_storage

    @cached_property
    def float_outputs(self) -> list[str]:
        """Those that a gradient may flow back from."""
        return [name for name in self.outputs if self.carries_gradient(name)]

    @cached_property
    def csr_attributes(self) -> dict[str, str]:
        """The names that hold an attribute of a CSR value, with which one."""
        return {node.result: dict(node.attrs)["name"] for node in walk(self.nodes) if node.op == "csr_attribute"}

    @property
    def attributes(self) -> dict[str, Any]:
        """Those of the op that it stands for."""
        return dict(self.attrs if self.formula or self.attrs else self.nodes[0].attrs)

    def label(self, output: int) -> str:
        if self.labels:
            return self.labels[output]
        return "the result" if len(self.outputs) == 1 else f"output {output}"

    @cached_property
    def text(self) -> str:
        """JSON that `parse` reads back."""
        return json.dumps(self, default=_written_fields)

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(text: str) -> "Program":
        written = json.loads(text)
        inputs = tuple(Input(**given) for given in written["inputs"])
        rest = {key: frozen(value) for key, value in written.items() if key not in ("inputs", "nodes")}
        return Program(inputs, _nodes(written["nodes"]), **rest)


def _written_fields(part: Program | Input | Node) -> dict[str, Any]:
    values = {field.name: getattr(part, field.name) for field in fields(part)}
    return {key: value for key, value in values.items() if value or key not in _RARE_FIELDS}


def _nodes(listed: list[dict[str, Any]]) -> tuple[Node, ...]:
    return tuple(
        Node(**{key: tuple(map(_nodes, value)) if key == "blocks" else frozen(value) for key, value in node.items()})  # type: ignore[arg-type]
        for node in listed
    )


def frozen(value: Any) -> Any:
    """Lists as tuples, at any depth: attributes must hash, and `axis` must not reach a kernel as a list."""
    return tuple(frozen(item) for item in value) if isinstance(value, list | tuple) else value


def is_attribute_value(value: Any, depth: int = 2) -> bool:
    """Whether it is a number, text or None, or a tuple of those or of such tuples, as `padding` is."""
    if isinstance(value, list | tuple):
        return depth > 0 and all(is_attribute_value(item, depth - 1) for item in value)
    return isinstance(value, int | float | str | None)
