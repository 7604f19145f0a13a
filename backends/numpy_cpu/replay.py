"""Mode `graph`: a program is planned once, into a flat list of steps over numbered slots, and then replayed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ...spec.forms import as_array
from ...spec.program import SUMMARIES, Node, Program, walk
from ..eager import FunctionFor, returned


class _Step(NamedTuple):
    """Without a function it is a jump to `target`, taken unless its argument, if it has one, is true."""

    function: Callable[..., Any] | None
    args: tuple[int, ...]
    target: int
    records: bool = False
    later_targets: tuple[int, ...] = ()
    """The slots of its results after the first."""


class Replay:
    """Planning drops dead nodes, evaluates constants, resolves names and turns control flow into jumps."""

    def __init__(self, program: Program, function_for: FunctionFor) -> None:
        self.program, self._function_for = program, function_for
        self._slots = {name: slot for slot, name in enumerate(["", *program.forms])}
        self._preset: list[Any] = [None] * len(self._slots)
        self._written = {node.args[0] for node in walk(program.nodes) if node.in_place}
        self._live = _live_names(program)
        self.steps: list[_Step] = []
        self._plan(program.nodes)

    def _plan(self, nodes: Sequence[Node]) -> None:
        steps, slots = self.steps, self._slots
        for node in nodes:
            args = tuple(slots[name] for name in node.args)
            if node.op == "while":
                top, (condition, body) = len(steps), node.blocks
                self._plan(condition)
                leave = self._jump(args)
                self._plan(body)
                steps.append(_Step(None, (), top))
                self._land(leave)
            elif node.op == "if":
                to_else = self._jump(args)
                self._plan(node.blocks[0])
                to_end = self._jump(())
                self._land(to_else)
                self._plan(node.blocks[1])
                self._land(to_end)
            elif _is_needed(node, self._live):
                function = partial(self._function_for(node), **dict(node.attrs))
                if not args and node.result not in (*self.program.outputs, *self._written):
                    self._preset[slots[node.result]] = function()
                else:
                    later = tuple(slots[name] for name in node.results[1:])
                    steps.append(_Step(function, args, slots[node.result], node.op in SUMMARIES, later))

    def _jump(self, unless: tuple[int, ...]) -> int:
        """Adds a jump forward, and gives its place for `_land`."""
        self.steps.append(_Step(None, unless, 0))
        return len(self.steps) - 1

    def _land(self, jump: int) -> None:
        """Points the jump at the next step to be added."""
        self.steps[jump] = self.steps[jump]._replace(target=len(self.steps))

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        program, values, records, at = self.program, self._preset.copy(), [], 0
        values[1 : 1 + len(inputs)] = (as_array(x, given) for x, given in zip(inputs, program.inputs, strict=True))
        while at < len(self.steps):
            function, args, target, is_summary, later_targets = self.steps[at]
            at += 1
            if function:
                values[target] = function(*(values[slot] for slot in args))
                if is_summary:
                    records.append(values[target])
                elif later_targets:
                    for slot, result in zip((target, *later_targets), values[target], strict=True):
                        values[slot] = result
            elif not (args and values[args[0]]):
                at = target
        return returned(program, [values[self._slots[name]] for name in program.outputs], records)


def _is_needed(node: Node, live: set[str]) -> bool:
    return node.in_place or not node.result or not live.isdisjoint(node.results)


def _live_names(program: Program) -> set[str]:
    live, nodes = set(program.outputs), list(walk(program.nodes))
    while more := {name for node in nodes if _is_needed(node, live) for name in node.args} - live:
        live |= more
    return live
