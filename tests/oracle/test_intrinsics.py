"""`approx_math` admits CUDA's fast division and power, and nothing beside them."""

import numpy as np
import pytest
from membership import accepts

inf, nan = np.inf, np.nan
f32 = np.float32
APPROX = {"allows": ["approx_math"]}
HUGE = 1.5 * 2.0**126

MODELS = """
f32 = np.float32

def fdividef(x, y):
    inverse = 1 / np.asarray(y, float)
    inverse = np.where(np.abs(inverse) < 2.0**-126, inverse * 0, inverse)
    return np.asarray(x * inverse).astype(f32)

def powf(x, y):
    logarithm = np.log2(np.asarray(x, float)).astype(f32)
    return np.asarray(np.exp2((f32(1) * y * logarithm).astype(float))).astype(f32)

def div_full(x, y):
    q = np.asarray(x / y, f32)
    is_ordinary = (np.abs(q) > 1e-30) & (np.abs(q) < 1e30)
    return np.where(is_ordinary, np.nextafter(np.nextafter(q, f32(0)), f32(0)), q)
"""
FORMULAS = """\
op: ratio
operands: {x: [n], y: [n]}
dtypes: [float]
formula: (x + 1) / (y * 3) * 5
---
op: power
operands: {x: [n], y: [n]}
dtypes: [float]
formula: (x * 0.5) ** y * 2
---
op: quotient
operands: {x: [], y: []}
dtypes: [float]
formula: x / y
---
op: raised
operands: {x: [], y: []}
dtypes: [float]
formula: x ** y
---
op: rounded_base
operands: {x: [], y: []}
dtypes: [float]
formula: (x / 3) ** y
"""
KERNELS = {
    "divide": "fdividef(x, y)",
    "pow": "powf(x, y)",
    "reciprocal": "np.where(np.abs(x) > 1e30, fdividef(f32(1), x), div_full(f32(1), x))",
    "ratio": "fdividef(x + f32(1), y * f32(3)) * f32(5)",
    "power": "powf(x * f32(0.5), y) * f32(2)",
}


@pytest.mark.parametrize(("allows", "verdict"), [(["approx_math"], "pass"), ([], "fail")])
@pytest.mark.power
def test_models_of_the_intrinsics_pass_only_when_declared(project, allows, verdict):
    functions = "".join(f"def {op}({'x, y' if 'y' in code else 'x'}): return {code}\n" for op, code in KERNELS.items())
    declared = {op: {"allows": allows} for op in KERNELS}
    project.kernels(f"{MODELS}\n{functions}KERNELS = {declared}")
    outcome = project.check("--spec", project.write("ops.yaml", FORMULAS))
    assert outcome.verdicts == {(op, "float32"): verdict for op in KERNELS}, outcome.text


def down(value, steps):
    return float(f32(value)) - steps * float(np.spacing(f32(value)))


# op, inputs, what only approx_math accepts, what even it refuses
SETS = [
    ("divide", [2.0**120, HUGE], [0], [-0.0, nan, 1e-3]),
    ("divide", [2.0**120, -HUGE], [-0.0], [0, nan]),
    ("divide", [2.0**120, 2.0**126], [], [0]),
    ("divide", [inf, HUGE], [nan], [0, -inf]),
    ("divide", [inf, 2.0**126], [], [nan]),
    ("divide", [nan, HUGE], [], [0]),
    ("divide", [1, inf], [], [nan]),
    ("assign_div", [2.0**120, HUGE], [0], [nan]),
    ("reciprocal", [-HUGE], [-0.0], [0, nan]),
    ("reciprocal", [2.0**126], [], [0]),
    ("reciprocal", [3], [down(1 / 3, 2), down(1 / 3, -2)], [down(1 / 3, 3), down(1 / 3, -3)]),
    ("pow", [-2, 3], [nan], [8, 0]),
    ("pow", [-inf, 2], [nan], [-inf]),
    ("pow", [-2, 0], [nan], [0]),
    ("pow", [0, 0], [nan], [0]),
    ("pow", [inf, 0], [nan], [inf]),
    ("pow", [nan, 0], [nan], [0]),
    ("pow", [1, -inf], [nan], [0]),
    ("pow", [1, nan], [nan], [0]),
    ("pow", [-0.0, 3], [0], [nan, 1]),
    ("pow", [-0.0, -3], [inf], [nan, 0]),
    ("pow", [2, 3], [], [nan, -8]),
    ("pow", [2, 0], [], [nan]),
    ("pow", [0, 2], [], [nan, -0.0]),
    ("pow", [2, inf], [], [nan]),
    ("quotient", [2.0**120, HUGE], [0], [-0.0, nan, 1]),
    ("quotient", [-(2.0**120), HUGE], [-0.0], [0, nan]),
    ("quotient", [2.0**120, 2.0**126], [], [0]),
    ("quotient", [inf, -HUGE], [nan], [0, inf]),
    ("quotient", [nan, HUGE], [], [0]),
    ("quotient", [1, inf], [], [nan]),
    ("raised", [-2, 2], [nan], [-4, 0]),
    ("raised", [2, 2], [], [nan]),
    ("rounded_base", [3, inf], [nan], [-1]),
]


@pytest.mark.parametrize(("op", "inputs", "admitted", "refused"), SETS, ids=str)
def test_only_the_documented_results_are_admitted(project, op, inputs, admitted, refused):
    inputs, specs = [np.array(x, f32) for x in inputs], project.write("ops.yaml", FORMULAS)
    for result in admitted:
        assert accepts(op, inputs, f32(result), specs=specs, **APPROX)
        assert not accepts(op, inputs, f32(result), specs=specs)
    for result in refused:
        assert not accepts(op, inputs, f32(result), specs=specs, **APPROX)


@pytest.mark.parametrize(
    ("op", "inputs", "result"),
    [
        ("divide", [2.0**120, HUGE], 0),
        ("quotient", [2.0**120, HUGE], 0),
        ("pow", [-2, 2], nan),
        ("raised", [0, 0], nan),
    ],
)
def test_float64_has_no_fast_form(project, op, inputs, result):
    specs = project.write("ops.yaml", FORMULAS)
    assert not accepts(op, [np.float64(x) for x in inputs], np.float64(result), specs=specs, **APPROX)
