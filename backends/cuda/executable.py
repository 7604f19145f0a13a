"""A compiled program: the host follows its control flow, and the device does all its arithmetic."""

from collections.abc import Sequence
from typing import Any

from ...spec.forms import as_array
from ...spec.program import Input, Program
from ..codegen.compiling import plan_for
from ..eager import returned
from .device import Device
from .formulas import ELEMENTWISE
from .lowering import LoweredStage, Lowering
from .reductions import REDUCERS
from .summaries import DeviceRecord
from .tensors import Tensor
from .work import Work

_MOST_OPERANDS = 16
"""Of a fused kernel, whose parameters must fit in 4 KB."""


def _run(steps: Sequence[LoweredStage], work: Work, values: dict[str, Any], records: list[DeviceRecord]) -> None:
    for stage, function, operands, blocks in steps:
        node = stage.node
        if node.op == "while":
            _run(blocks[0], work, values, records)
            while function(work, values[operands[0]]):
                _run(blocks[1] + blocks[0], work, values, records)
        elif node.op == "if":
            _run(blocks[0 if function(work, values[operands[0]]) else 1], work, values, records)
        elif node.later_results:
            values.update(zip(node.results, function(work, *map(values.__getitem__, operands)), strict=True))
        elif node.result:
            values[node.result] = function(work, *map(values.__getitem__, operands))
        else:
            records.append(function(work, *map(values.__getitem__, operands)))
        for name in stage.dying:
            values.pop(name, None)


class Executable:
    """Takes and returns Tensors. It may return before the device has finished."""

    def __init__(self, device: Device, program: Program, mode: str) -> None:
        self._device, self._program, self._as_graphs = device, program, mode == "graph"
        self._plan, narrow = plan_for(program, mode, ELEMENTWISE, REDUCERS, _MOST_OPERANDS)
        self._steps = Lowering(device, program, self._plan, narrow).block(self._plan.stages)

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        program, work, records = self._program, Work(self._device, self._as_graphs), []
        values = {given.name: self._tensor(x, given) for given, x in zip(program.inputs, inputs, strict=True)}
        _run(self._steps, work, values, records)
        work.finish()
        outputs = [
            values[name] if program.forms[label] in ("tensor", "csr") else work.read(values[name])
            for label, name in zip(program.outputs, self._plan.outputs, strict=True)
        ]
        return returned(program, outputs, [record.read(work) for record in records])

    def _tensor(self, value: Any, given: Input) -> Tensor:
        if given.scalar or given.form != "tensor":
            return self._device.tensor(as_array(value, given), is_known=True)
        if not isinstance(value, Tensor) or value.dtype.name != given.dtype:
            raise TypeError(f"{given.name} must be a tensor of dtype {given.dtype} on the device")
        return value
