"""Runs a program op by op."""

from collections.abc import Callable, Sequence
from typing import Any

from ..spec.forms import as_array, as_python
from ..spec.program import SUMMARIES, Node, Program, walk

FunctionFor = Callable[[Node], Callable[..., Any]]
"""Gives a node's implementation, which takes arrays and then keyword attributes.

It returns the result, a sequence of them if the node has several, or a summary's record.
"""


def op_by_op(program: Program, function_for: FunctionFor) -> Callable[..., Sequence[Any]]:
    functions = {id(node): function_for(node) for node in walk(program.nodes) if not node.blocks}
    dead = _dead_after(program)

    def run_block(nodes: Sequence[Node], values: dict[str, Any], records: list[Any]) -> None:
        for node in nodes:
            if node.op == "if":
                run_block(node.blocks[0 if values[node.args[0]] else 1], values, records)
            elif node.op == "while":
                condition, body = node.blocks
                run_block(condition, values, records)
                while values[node.args[0]]:
                    run_block((*body, *condition), values, records)
            else:
                made = functions[id(node)](*(values[name] for name in node.args), **dict(node.attrs))
                if node.op in SUMMARIES:
                    records.append(made)
                elif node.later_results:
                    values.update(zip(node.results, made, strict=True))
                else:
                    values[node.result] = made
                del made
            for name in dead.get(id(node), ()):
                values.pop(name, None)

    def run(*inputs: Any) -> Sequence[Any]:
        values = {given.name: as_array(value, given) for given, value in zip(program.inputs, inputs, strict=True)}
        run_block(program.nodes, values, records := [])
        return returned(program, [values[name] for name in program.outputs], records)

    return run


def _dead_after(program: Program) -> dict[int, list[str]]:
    """By a node's id, the values that nothing after it needs. Keeping them all would multiply a large call's memory."""
    last = {name: id(node) for node in program.nodes for inner in walk([node]) for name in inner.args}
    dead: dict[int, list[str]] = {}
    for name in last.keys() - set(program.outputs):
        dead.setdefault(last[name], []).append(name)
    return dead


def returned(program: Program, outputs: Sequence[Any], records: list[Any]) -> tuple[Any, ...]:
    """What a compiled program gives back, from its outputs as arrays."""
    forms = (program.forms[name] for name in program.outputs)
    results = tuple(map(as_python, outputs, forms))
    return (*results, records) if program.records else results
