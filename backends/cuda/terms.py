"""Generates the elementwise expression that a map stores or a reduction folds.

Its source holds no names, shapes, attributes or constants from a program, so programs and modes share kernels.
"""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from ...spec.dtypes import DTYPES, DType
from ..codegen import temme
from ..codegen.planning import Stage
from .formulas import ELEMENTWISE, converted, formula, held_type, stored_type

_PACK_BYTES = 16
_IGAMMA = "".join(
    f"#define TEMME_{name} {repr(getattr(temme, name)).strip('()')}\n"
    for name in ("LARGE", "WIDEST", "C0", "C1", "LOG_TAIL")
)
_IGAMMA += '#include "igamma.cuh"\n'
_STRUCT = """#include "scalars.cuh"
{special}struct Terms {{
    static constexpr int OPERANDS = {operands}, LANES = {lanes};
    typedef {value} Value;
    template <int L> static void compute(char* const* at, const int64* steps, Value (&values)[L]) {{
        {loads}
#pragma unroll
        for (int lane = 0; lane < L; lane++) {{
            {lines}
        }}
    }}
}};
"""


class TermSource(NamedTuple):
    source: str
    """Defines the C++ type Terms."""
    dtype: DType
    lanes: int
    """Elements in a pack, of which the widest has 16 bytes."""


def _terms(operands: list[DType], lines: list[str], value: str, dtype: DType) -> TermSource:
    """`lines` find the operands' elements in x0, x1 and so on."""
    lanes = _PACK_BYTES // max(each.numpy.itemsize for each in (*operands, dtype))
    loads = [f"auto p{n} = load<{stored_type(each)}, L>(at[{n}], steps[{n}]);" for n, each in enumerate(operands)]
    elements = [f"auto x{n} = {held_type(each)}(p{n}.items[lane]);" for n, each in enumerate(operands)]
    body = f"\n{' ' * 12}".join([*elements, *lines, f"values[lane] = {value};"])
    parts = {"operands": len(operands), "lanes": lanes, "value": held_type(dtype), "loads": f"\n{' ' * 8}".join(loads)}
    special = _IGAMMA if "igamma" in body else ""
    return TermSource(_STRUCT.format(special=special, lines=body, **parts), dtype, lanes)


def stage_operands(stage: Stage) -> tuple[str, ...]:
    """The target of an in-place op comes first."""
    return tuple(dict.fromkeys((*stage.node.args[: stage.node.in_place], *stage.operands)))


def stage_terms(stage: Stage, dtypes: Mapping[str, DType], narrow: Collection[str]) -> TermSource:
    """The stage's result or, for a reduction, its operand. The values in `narrow` are rounded to float16."""
    last, operands, lines = stage.node, stage_operands(stage), []
    variables = {name: f"x{at}" for at, name in enumerate(operands)}
    for node in (*stage.merged, last) if last.op in ELEMENTWISE else stage.merged:
        args, dtype, result = [variables[name] for name in node.args], DTYPES[node.dtype], dtypes[node.result]
        if node.op == "astype":
            value = converted(args[0], dtype, result)
        else:
            value = formula(ELEMENTWISE[node.op], dtype, result, *args)
        if node.result in narrow and not node.in_place:
            value = f"float32(float16({value}))"
        variables[node.result] = f"v{len(lines)}"
        lines.append(f"auto v{len(lines)} = {value};")
    name = last.result if last.op in ELEMENTWISE else last.args[0]
    return _terms([dtypes[each] for each in operands], lines, variables[name], dtypes[name])


@cache
def conversion(source: DType, target: DType) -> TermSource:
    return _terms([source], [], converted("x0", source, target), target)


@cache
def product(dtype: DType, wide: DType) -> TermSource:
    return _terms([dtype, dtype], [], f"{converted('x0', dtype, wide)} * {converted('x1', dtype, wide)}", wide)
