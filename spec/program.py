"""The program form: a small typed graph of ops. A single op is a program of one node."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

MODES = ("eager", "graph", "fused", "low_precision")


@dataclass(frozen=True)
class Input:
    name: str
    dtype: str
    scalar: bool = False
    """The caller passes a Python number, which converts straight to `dtype`."""


@dataclass(frozen=True)
class Node:
    op: str
    args: tuple[str, ...]
    """Names of inputs or of earlier nodes' results."""
    result: str
    dtype: str
    """The dtype of the data operands."""
    attrs: tuple[tuple[str, Any], ...] = ()
    in_place: bool = False
    """The op writes into its first argument, and that is its result."""


@dataclass(frozen=True)
class Program:
    """Nodes take effect in order. Shapes belong to a call, so one compiled program serves them all."""

    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[str, ...]

    @cached_property
    def written(self) -> tuple[int, ...]:
        """Positions of the inputs that the program changes."""
        targets = {node.args[0] for node in self.nodes if node.in_place}
        return tuple(position for position, given in enumerate(self.inputs) if given.name in targets)

    @cached_property
    def text(self) -> str:
        """JSON that `parse` reads back."""
        inputs, nodes = [vars(given) for given in self.inputs], [vars(node) for node in self.nodes]
        return json.dumps({"inputs": inputs, "nodes": nodes, "outputs": self.outputs})

    @staticmethod
    def parse(text: str) -> "Program":
        fields = json.loads(text)
        inputs = tuple(Input(**given) for given in fields["inputs"])
        nodes = tuple(Node(**{key: frozen(value) for key, value in node.items()}) for node in fields["nodes"])
        return Program(inputs, nodes, frozen(fields["outputs"]))


def frozen(value: Any) -> Any:
    """Lists as tuples, at any depth: attributes must hash, and `axis` must not reach a kernel as a list."""
    return tuple(frozen(item) for item in value) if isinstance(value, list | tuple) else value
