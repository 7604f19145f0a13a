"""Turns a plan into steps: Python functions that work out shapes and launch kernels."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, NamedTuple

from ...spec.literals import to_array
from ...spec.program import SUMMARIES, Node, Program, walk
from ..codegen.compiling import ND_SCATTER_FORMULAS, SCANS, SCATTER_FORMULAS
from ..codegen.planning import Schedule, Stage
from . import sparse, structure, summaries
from .device import Device
from .formulas import ELEMENTWISE
from .indexing import gather_nd, scatter, take, take_along
from .maps import copy, map_in_place, mapped
from .matmul import matmul
from .reductions import NARROW_SUM, REDUCERS, reduce, scan
from .sorting import sort
from .terms import stage_operands, stage_terms
from .work import Work

Function = Callable[..., Any]
"""Takes the call's Work, then the operands."""

OWN_KERNELS: dict[str, Function] = {
    **{each.__name__: each for each in (take, gather_nd, matmul)},
    **{op: partial(scan, *joining) for op, joining in SCANS.items()},
}
"""The ops that are not elementwise, reductions or scatters."""
STEPS: dict[str, Function] = {
    **OWN_KERNELS,
    **structure.STEPS,
    **sparse.STEPS,
    "take_along": take_along,
    "sort_axis": sort,
    **dict.fromkeys(SUMMARIES, summaries.recorded),
    "histogram_summary": summaries.histogram,
}


class LoweredStage(NamedTuple):
    stage: Stage
    function: Function
    operands: tuple[str, ...]
    blocks: tuple[tuple["LoweredStage", ...], ...] = ()


def _bound(function: Function, *fixed: Any, **attrs: Any) -> Function:
    return lambda work, *operands: function(work, *fixed, *operands, **attrs)


class Lowering:
    def __init__(self, device: Device, program: Program, plan: Schedule, narrow: Collection[str]) -> None:
        """`narrow` names the results to round to float16; for a sum, that is each partial sum."""
        self._device, self._dtypes, self._narrow = device, plan.dtypes, narrow
        nodes = list(walk(program.nodes))
        self._private = {*plan.outputs, *(node.args[0] for node in nodes if node.in_place)}
        """Names whose memory cannot serve another call."""
        self._borrowed = {x.name for x in program.inputs} | {node.result for node in nodes if node.op == "constant"}

    def block(self, stages: Iterable[Stage]) -> tuple[LoweredStage, ...]:
        return tuple(map(self._step, stages))

    def _step(self, stage: Stage) -> LoweredStage:
        node = stage.node
        if stage.blocks:
            return LoweredStage(stage, Work.number, node.args, tuple(map(self.block, stage.blocks)))
        if node.op in ELEMENTWISE or node.op in REDUCERS:
            return LoweredStage(stage, self._loop(stage), stage_operands(stage))
        return LoweredStage(stage, self._function(node, stage.dying), node.args)

    def _loop(self, stage: Stage) -> Function:
        node, terms = stage.node, stage_terms(stage, self._dtypes, self._narrow)
        if node.op in REDUCERS:
            reducer = NARROW_SUM if node.result in self._narrow else REDUCERS[node.op]
            return _bound(reduce, terms, reducer, self._dtypes[node.result], **dict(node.attrs))
        if node.in_place:
            return _bound(map_in_place, terms, [*map(stage_operands(stage).index, stage.operands)])
        return _bound(mapped, terms)

    def _function(self, node: Node, dying: Collection[str]) -> Function:
        if node.op == "constant":
            value = self._device.tensor(to_array(dict(node.attrs)["value"], self._dtypes[node.result]), is_known=True)
            return _bound(copy, value) if node.result in self._private else lambda _: value
        if node.op == "carry":
            if node.args[0] in dying and node.args[0] not in self._borrowed:
                return lambda _, value: value
            return STEPS["csr_copy"] if node.form == "csr" else copy
        if node.op in SCATTER_FORMULAS or node.op in ND_SCATTER_FORMULAS:
            combine = (SCATTER_FORMULAS | ND_SCATTER_FORMULAS)[node.op]
            return _bound(scatter, combine, node.op in ND_SCATTER_FORMULAS, node.in_place)
        if node.op not in STEPS:
            raise NotImplementedError(f"no kernel for {node.op}")
        return _bound(STEPS[node.op], **dict(node.attrs))
