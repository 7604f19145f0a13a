"""`evaluate` and `assert_conforms` for an op that has a formula."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..spec.dtypes import INDEX_DTYPES, INT64, Array, DType, dtype_of
from ..spec.errors import UsageError
from ..spec.forms import as_python
from ..spec.formulas.operands import INDEX, DeclaredOperand
from ..spec.formulas.shapes import misshapen
from ..spec.literals import to_array
from ..spec.op import OpSpec
from ..spec.program import Slot
from ..spec.relaxations import Relaxations
from ..spec.returned import Faults, read_output, read_records
from .numerics.reals import PRECISE_UP_TO
from .program_evaluation import ProgramEvaluation


def program_evaluation(
    spec: OpSpec, inputs: Sequence[Any], attrs: Mapping[str, Any], relaxations: Relaxations
) -> tuple[ProgramEvaluation, DType]:
    assert spec.formula
    pairs = list(zip(spec.formula.inputs, inputs, strict=True))
    own = [x for operand, x in pairs if not operand.dtype]
    typed = [dtype_of(np.asarray(x)) for x in own if hasattr(x, "dtype")]
    dtype = (
        typed[0] if typed else dtype_of(np.empty(0, np.result_type(*map(np.asarray, own)))) if own else spec.dtypes[-1]
    )
    if dtype not in spec.dtypes:
        raise UsageError(f"{spec.name} does not take {dtype}; it takes {', '.join(map(str, spec.dtypes))}")
    indices = (dtype_of(np.asarray(x)) for operand, x in pairs if operand.dtype == INDEX and hasattr(x, "dtype"))
    index = next((each for each in indices if each in INDEX_DTYPES), INT64)
    arrays = [_array(spec, operand, x, operand.dtype_in(dtype, index)) for operand, x in pairs]
    for operand, x in misshapen(spec.formula, arrays, attrs := spec.with_defaults(attrs)):
        if x.ndim and not operand.part_of:
            declared = "; ".join(map(str, spec.formula.operands))
            raise UsageError(f"{operand.name} cannot have the shape {x.shape} here: {spec.name} takes {declared}")
    return ProgramEvaluation(spec, spec.formula.program(dtype, attrs, index), arrays, relaxations), dtype


def _array(spec: OpSpec, operand: DeclaredOperand, given: Any, dtype: DType) -> Array:
    if not hasattr(given, "dtype"):
        return to_array([*map(ord, given)] if operand.form == "string" else given, dtype)
    array = np.asarray(given)
    if array.dtype != dtype.numpy and not (operand.dtype == INDEX and array.dtype.kind == "i"):
        raise UsageError(f"{spec.name} takes {operand.name} in {dtype} here, not {array.dtype}")
    return array.astype(dtype.numpy, copy=False)


def evaluate_program(evaluation: ProgramEvaluation) -> Any:
    program = evaluation.program
    values = evaluation.rounded_once(max(x.size for x in evaluation.inputs) <= PRECISE_UP_TO)
    for at, name in enumerate(program.outputs):
        x = values[at]
        values[at] = (*x[:3], as_python(x[3], "tuple")) if isinstance(x, list) else as_python(x, program.forms[name])
    if not values:
        raise UsageError(f"{evaluation.spec.name} only makes records, so it has no result to give")
    return values[0] if len(values) == 1 else tuple(values)


def read_results(evaluation: ProgramEvaluation, result: Any, faults: Faults) -> dict[Slot, Array]:
    """`result` is what a plain function returns, or the variables if that is nothing."""
    program = evaluation.program
    expected = {each.slot[1]: each for each in evaluation.results}
    outputs = [(program.label(at), program.forms[name]) for at, name in enumerate(program.outputs)]
    outputs = outputs or [(label, "tensor") for label in expected if not program.records]
    count = len(outputs) + program.records
    items = (result,) if count == 1 else result
    if not isinstance(items, tuple | list) or len(items) != count:
        faults.append(("dtype", f"the result must be a tuple of {count} items"))
        return {}
    got: dict[Slot, Array] = {}
    for (label, form), item in zip(outputs, items, strict=False):
        item = np.asarray(item) if form == "tensor" and isinstance(item, list) else item
        parts = read_output(item, label, form, expected[label].results[-1].name, faults)
        got |= {(0, label, part): array for part, array in parts.items()}
    if program.records:
        got |= {(0, *key): array for key, array in read_records(items[-1], faults).items()}
    return got
