"""Calls a program on guarded memory, and checks everything but the values that it leaves behind.

Reproducers include this file's code, so it uses nothing but NumPy and the files that they include too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...spec.returned import Faults, read_output, read_records
from .memory import Guarded, c_strides
from .probe import check_operands


def out_operands(outputs: Sequence[Any], dtype_named: Callable[[str], Any], poison: int) -> dict[str, Guarded]:
    """For a function with an `out` parameter, by the label of each output."""
    return {
        label: Guarded(tuple(shape), dtype_named(dtype), c_strides(shape), 0, poison + at, None)
        for at, (label, _, dtype, shape, _, _) in enumerate(outputs)
    }


def plain_outputs(returned: Any, count: int) -> Any:
    """A plain function returns one item bare, and may return None for those that it wrote in place."""
    return (returned,) * count if count < 2 or returned is None else returned


def _check_records_are_copies(records: Any, operands: dict[str, Guarded], faults: Faults) -> None:
    """Records are read later, by when the caller may have changed its arrays."""
    listed = records if isinstance(records, list | tuple) else ()
    for value in (item for record in listed if isinstance(record, list | tuple) for item in record[2:]):
        for name, operand in operands.items():
            if isinstance(value, np.ndarray) and operand.is_viewed_by(np.asarray(value)):
                faults.append(("aliasing", f"a record shares memory with the input {name}"))


class ProgramProbe:
    def __init__(self) -> None:
        self.earlier: list[tuple[Any, bytes]] = []
        """The last call's results and their bytes, which must survive this call."""

    def call(
        self,
        function: Callable[[], Any],
        operands: dict[str, Guarded],
        variables: Sequence[str],
        outputs: Sequence[Any],
        records: bool,
        repeats: int,
    ) -> tuple[dict[tuple[int, str, str], Any], Faults]:
        """Each array by (call, label, part). An output is (label, form, dtype, shape, variable, may share memory)."""
        results: dict[tuple[int, str, str], Any] = {}
        faults: Faults = []
        for number in range(repeats):
            earlier, self.earlier = self.earlier, []
            returned, count = function(), len(outputs) + records
            if not isinstance(returned, tuple | list) or len(returned) != count:
                last = ", the last being its list of records" * records
                faults.append(("dtype", f"the kernel must return a tuple of {count} item(s){last}"))
                break
            check_operands(operands, [*variables, *(output[0] for output in outputs)], faults)
            if any(array.tobytes() != content for array, content in earlier):
                faults.append(("overwritten", "this call changed a result that the call before it had returned"))
            for value, output in zip(returned, outputs, strict=False):
                parts = self._output(value, output, operands, faults)
                results |= {(number, output[0], part): array.copy() for part, array in parts.items()}
            results |= {(number, f"{name} afterwards", ""): operands[name].own.copy() for name in variables}
            if records:
                _check_records_are_copies(returned[-1], operands, faults)
                results |= {(number, *key): array for key, array in read_records(returned[-1], faults).items()}
        return results, list(dict.fromkeys(faults))

    def _output(self, value: Any, output: Any, operands: dict[str, Guarded], faults: Faults) -> dict[str, Any]:
        label, form, dtype, _, variable, may_share = output
        if label in operands or (variable and value is None):
            return {"": operands[label if label in operands else variable].own}
        parts = read_output(value, label, form, dtype, faults)
        for array in parts.values():
            shared = [name for name, operand in operands.items() if operand.is_viewed_by(array)]
            if not shared:
                self.earlier.append((array, array.tobytes()))
            elif not may_share:
                faults.append(("aliasing", f"{label} shares memory with the input {shared[0]}"))
        return parts
