"""A compiled program: what each mode makes of it, and the passage of values in and out."""

from collections.abc import Sequence
from threading import Lock
from typing import Any

from ...spec.dtypes import DTYPES, INT64, Array
from ...spec.forms import as_array, as_python
from ...spec.program import Program
from ..codegen.compiling import plan_for
from ..eager import returned
from .control import as_one_function, step_by_step
from .formulas import ELEMENTWISE, FOLDS
from .lowering import Lowering


class Executable:
    def __init__(self, program: Program, mode: str, threads: int) -> None:
        self.program = program
        self.plan, narrow = plan_for(program, mode, ELEMENTWISE, FOLDS)
        self._lowered = lowered = Lowering(self.plan, threads, narrow)
        self._run = (step_by_step if mode == "eager" else as_one_function)(lowered.flow)
        self._table = lowered.table.ctypes.data
        self._lock = Lock()  # The table holds the addresses of one set of descriptors.

    def __call__(self, *inputs: Any) -> Sequence[Any]:
        program, lowered = self.program, self._lowered
        arrays = {given.name: as_array(x, given) for given, x in zip(program.inputs, inputs, strict=True)}
        with self._lock:
            self._bind(arrays)
            try:
                self._run(self._table)
            except BaseException:
                lowered.log.drain()
                for descriptor in lowered.descriptors:
                    descriptor.release()
                raise
            return returned(program, [self._output(name, arrays) for name in self.plan.outputs], lowered.log.drain())

    def _bind(self, arrays: dict[str, Array]) -> None:
        for at, (name, array) in enumerate(arrays.items()):
            if array.dtype != self.plan.dtypes[name].numpy:
                raise TypeError(f"{name} must have dtype {self.plan.dtypes[name]}, not {array.dtype}")
            if at in self.program.written and not array.flags.writeable:
                raise ValueError(f"{name} is read-only")
            self._lowered.tensors[name].bind(array)

    def _output(self, name: str, arrays: dict[str, Array]) -> Any:
        dtype = self.plan.dtypes[name]
        if name in self._lowered.matrices:
            indptr, indices, values, shape = self._lowered.matrices[name]
            structure = (part.take(DTYPES[f"int{8 * part.itemsize}"]) for part in (indptr, indices))
            return *structure, values.take(dtype), as_python(shape.take(INT64), "tuple")
        descriptor = self._lowered.tensors[name]
        return descriptor.take(dtype) if descriptor.is_owner else arrays[name]
