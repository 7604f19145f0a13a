"""Lowers `split` to slices, for a backend that has no such op."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...spec.program import Node, Program, walk


def without_splits(program: Program) -> Program:
    if all(node.op != "split_evenly" for node in walk(program.nodes)):
        return program
    return replace(program, nodes=tuple(_lowered(program.nodes)))


def _lowered(nodes: Sequence[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.op == "split_evenly":
            yield from _as_slices(node)
        else:
            yield replace(node, blocks=tuple(tuple(_lowered(block)) for block in node.blocks))


def _as_slices(split: Node) -> list[Node]:
    nodes: list[Node] = []

    def emit(op: str, *args: str, form: str = "number", **attrs: Any) -> str:
        nodes.append(Node(op, args, f"{split.result}.{len(nodes)}", "int64", tuple(attrs.items()), form=form))
        return nodes[-1].result

    (x,), axis, length = split.args, dict(split.attrs)["axis"], f"{split.result}.length"
    nodes.append(Node("size", (x,), length, split.dtype, (("axis", axis),), result_dtype="int64", form="number"))
    # Unlike a division, a reshape raises if the parts would be unequal, as `split` must.
    places, parts = emit("arange", length, form="tensor"), emit("constant", value=len(split.results))
    rows = emit("reshape", places, parts, emit("floor_divide", length, parts), form="tensor", batch=None)
    width, start = emit("size", rows, axis=1), emit("constant", value=0)
    for name in split.results:
        stop = emit("add", start, width)
        nodes.append(Node("slice", (x, start, stop), name, split.dtype, (("axis", axis), ("step", 1))))
        start = stop
    return nodes
