"""Plans a program for a compiler: which nodes share a loop, and when each value's memory can go."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from math import inf

from ...spec.dtypes import DTYPES, FLOAT64, DType
from ...spec.program import Node, Program, walk
from .splitting import without_splits


@dataclass(frozen=True)
class Stage:
    node: Node
    merged: tuple[Node, ...] = ()
    """Elementwise nodes that only this stage reads. Its loop computes them, in this order, and never stores them."""
    blocks: tuple[tuple["Stage", ...], ...] = ()
    dying: tuple[str, ...] = ()
    """Names that nothing reads after this stage."""

    @property
    def operands(self) -> tuple[str, ...]:
        """What a loop reads from memory, besides the target of an in-place op."""
        computed = {node.result for node in self.merged}
        read = (name for node in (*self.merged, self.node) for name in node.args[node.in_place :])
        return tuple(dict.fromkeys(name for name in read if name not in computed))


@dataclass(frozen=True)
class Schedule:
    stages: tuple[Stage, ...]
    outputs: tuple[str, ...]
    """Their memory is kept."""
    dtypes: dict[str, DType]


def plan(
    program: Program, elementwise: Collection[str] = (), reductions: Collection[str] = (), most_operands: float = inf
) -> Schedule:
    """Ops in `elementwise` merge into each other and into `reductions`. With neither, each node is a stage."""
    program = _without_aliases(without_splits(program))
    stages = _Planner(program, elementwise, reductions, most_operands).block(program.nodes)
    return Schedule(stages, program.outputs, _dtypes(program))


def _dtypes(program: Program) -> dict[str, DType]:
    dtypes = {given.name: DTYPES[given.dtype] for given in program.inputs}
    for node in walk(program.nodes):
        for name, dtype in node.result_dtypes.items():
            # A single op leaves the result's dtype to the backend.
            dtypes[name] = FLOAT64 if node.op == "divide" and DTYPES[dtype].is_integer else DTYPES[dtype]
    return dtypes


def _without_aliases(program: Program) -> Program:
    """The result of an in-place op goes by its target's name."""
    if not any(node.in_place for node in walk(program.nodes)):
        return program
    targets: dict[str, str] = {}

    def renamed(node: Node) -> Node:
        args = tuple(targets.get(name, name) for name in node.args)
        if node.in_place:
            targets[node.result] = args[0]
        blocks = tuple(tuple(map(renamed, block)) for block in node.blocks)
        return replace(node, args=args, result=args[0] if node.in_place else node.result, blocks=blocks)

    nodes = tuple(map(renamed, program.nodes))
    return replace(program, nodes=nodes, outputs=tuple(targets.get(name, name) for name in program.outputs))


def _mentions(nodes: Iterable[Node]) -> list[str]:
    return [name for node in walk(nodes) for name in (*node.args, *node.results)]


class _Planner:
    def __init__(
        self, program: Program, elementwise: Collection[str], reductions: Collection[str], most_operands: float
    ) -> None:
        self.most_operands = most_operands
        self.elementwise, self.loops = elementwise, {*elementwise, *reductions}
        self.inputs = {given.name for given in program.inputs}
        self.mentions = Counter([*_mentions(program.nodes), *program.outputs])

    def block(self, nodes: Sequence[Node], repeats: bool = False) -> tuple[Stage, ...]:
        """A name dies in the innermost block that holds all its mentions; an input must also outlast any loop."""
        inside = Counter(_mentions(nodes))
        local = {name for name in inside if inside[name] == self.mentions[name]} - (self.inputs if repeats else set())
        stages: list[Stage] = []
        for *merged, node in reversed(self._groups(nodes)):
            dying = local.intersection(_mentions([*merged, node]))
            local -= dying
            dying -= {each.result for each in merged}
            blocks = tuple(self.block(block, repeats or node.op == "while") for block in node.blocks)
            stages.append(Stage(node, tuple(merged), blocks, tuple(sorted(dying))))
        return tuple(reversed(stages))

    def _groups(self, nodes: Sequence[Node]) -> list[list[Node]]:
        """A group has one result, since shapes belong to a call and two results could differ in shape."""
        groups: dict[int, list[Node]] = {}
        for at, node in reversed(list(enumerate(nodes))):
            end = at
            if node.op in self.elementwise and not node.in_place:
                end = next((end for end, group in groups.items() if self._is_private(node, group)), at)
            if end != at and not self._can_wait(node, nodes[at + 1 : end]):
                end = at
            groups.setdefault(end, []).insert(0, node)
        return [groups[end] for end in sorted(groups)]

    def _is_private(self, node: Node, group: Sequence[Node]) -> bool:
        if group[-1].op not in self.loops:
            return False
        reads = sum(each.args[each.in_place :].count(node.result) for each in group)
        if not 0 < reads == self.mentions[node.result] - 1:
            return False
        return len(Stage(group[-1], (node, *group[:-1])).operands) <= self.most_operands

    def _can_wait(self, node: Node, others: Sequence[Node]) -> bool:
        """Whether its operands are the same after `others`. A caller may pass one array as several inputs."""
        changed = {other.result for other in walk(others) if other.in_place or other.op == "carry"}
        return (changed | self.inputs if changed & self.inputs else changed).isdisjoint(node.args)
