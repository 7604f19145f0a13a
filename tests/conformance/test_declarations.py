"""`any_zero_sign`, `finite_inputs` and `abs_error` in runs. Each admits its own deviation and no other."""

import numpy as np
import pytest
from cells import checked_cell
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.cases import cases
from opconform.conformance.generation.generator import CaseGenerator
from opconform.spec.dtypes import DTYPES
from opconform.spec.literals import widen
from opconform.spec.loading.registry import builtin_specs

ZERO, FINITE, ABSOLUTE = {"allows": ["any_zero_sign"]}, {"allows": ["finite_inputs"]}, {"abs_error": 3e-7}
SUBTRACTING = "def kernel(x): return 0 - x"
SQUARING = """
def kernel(x):
    x = x.astype(np.float64)
    return (np.arcsinh(x) + 0 * x * np.float32(x) ** 2).astype(np.float32)
"""
CANCELLING = "def kernel(x): return np.copysign(2 / (1 + np.exp(-2 * x)) - 1, x)"
SOFTMAX = """
def kernel(x, axis):
    wide = x.astype(np.float32)
    p = np.exp(wide - wide.max(axis, keepdims=True, initial=-np.inf)) + 0 * (wide * np.float32(1.44))
    p = p / p.sum(axis, keepdims=True)
    return np.where(p < 2.0**-126, 0, p).astype(x.dtype)
"""
NAIVE_SOFTMAX = "def kernel(x, axis): return np.exp(x) / np.exp(x).sum(axis, keepdims=True)"


@pytest.mark.parametrize(
    ("op", "code", "needed"),
    [("negative", SUBTRACTING, ZERO), ("asinh", SQUARING, FINITE), ("tanh", CANCELLING, ABSOLUTE)],
)
def test_each_deviation_needs_its_own_declaration(project, op, code, needed):
    for declared in (ZERO, FINITE, ABSOLUTE, {}):
        passes = declared is needed or (needed is ZERO and declared is ABSOLUTE)  # The zeros are no distance apart.
        assert checked_cell(project, op, "float32", code, **declared).verdict == ("pass" if passes else "fail")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.slow
def test_a_softmax_for_finite_inputs(project, dtype):
    cell = checked_cell(project, "softmax", dtype, SOFTMAX, **FINITE)
    assert (cell.verdict, cell.dropped) == ("pass", 0)
    assert checked_cell(project, "softmax", dtype, SOFTMAX).verdict == "fail"
    assert checked_cell(project, "softmax", dtype, NAIVE_SOFTMAX, **FINITE).verdict == "fail"


@pytest.mark.parametrize(
    ("op", "code"),
    [
        ("add", "def kernel(x, y): return np.where(abs(x) > 1e37, x, x + y)"),
        ("add", "def kernel(x, y): return np.where(abs(x) < 1e-36, y, x + y)"),
        ("add", "def kernel(x, y): return np.nextafter(x + y, 0)"),
        ("negative", SUBTRACTING),
        ("tanh", "def kernel(x): return np.expm1(2 * x) / (np.expm1(2 * x) + 2)"),
    ],
)
@pytest.mark.slow
def test_finite_inputs_still_meets_large_small_and_zero_values(project, op, code):
    assert checked_cell(project, op, "float32", code, **FINITE).verdict == "fail"


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *(("exp", "float64"), ("log", "float16"), ("acosh", "float32"), ("divide", "complex64"), ("pow", "bfloat16")),
        *(("prod", "float32"), ("sum", "float16"), ("matmul", "float16"), ("scatter_add", "float32")),
        *(("astype", "float32"), ("take", "float32"), ("silu", "float32")),
    ],
)
def test_values_are_mended_and_no_case_is_lost(op, dtype):
    kernel = Kernel(op=op, mode=builtin_specs().plain_mode(op), **FINITE)
    generator = CaseGenerator(builtin_specs()[op], DTYPES[dtype], kernel, "quick", 0)
    built = [case for case, _ in cases(generator)]
    assert generator.unmade == 0 < len(built)
    with np.errstate(all="ignore"):
        for case in built:
            for x in (*case.inputs, *case.evaluation.results[0].accepted(case.evaluation.results[0].dtypes[-1])):
                assert np.isfinite(widen(x if isinstance(x, np.ndarray) else x[1].best)).all()


@pytest.mark.parametrize(
    ("op", "code", "advice"),
    [
        ("negative", SUBTRACTING, "any_zero_sign"),
        ("asinh", SQUARING, "finite_inputs"),
        ("negative", "def kernel(x): return np.nan_to_num(0 - x)", "any_zero_sign and finite_inputs"),
        ("tanh", CANCELLING, '"abs_error": 2e-07'),
        ("tanh", "def kernel(x): return np.tanh(x) + np.float32(1e-4)", None),
    ],
)
def test_the_narrowest_declaration_is_advised(project, op, code, advice):
    project.kernels(code.replace("kernel", op))
    advised = {tuple(failure.get("passes_with", ())) for failure in project.check().failures}
    assert advised == {(advice,) if advice else ()}


def test_shrinking_replay_and_the_baseline_stay_inside_finite_inputs(project):
    code = "def negative(x): return np.where((abs(x) < 1e-30) | ~np.isfinite(x), 7, -x)\n"
    project.kernels(code)
    before = project.check("--baseline", "b.json", "--update-baseline", "--reason", "known", "--out", "before")
    assert {"nan", "subnormal"} <= {failure["input_class"] for failure in before.failures}
    project.kernels(code + "ALLOWS = ['finite_inputs']")
    after = project.check("--baseline", "b.json")
    assert {failure["input_class"] for failure in after.failures} == {"ordinary", "zero"}
    assert ("negative", "narrowed") in after.changes
    project.kernels("def negative(x): return np.nan_to_num(-x)")
    case = next(project.check("--out", "nan").out.rglob("negative*.json"))
    project.kernels("def negative(x): return np.nan_to_num(-x)\nALLOWS = ['finite_inputs']")
    replayed = project("replay", case)
    assert replayed.status == 3 and "leaves this case out" in replayed.text


@pytest.mark.slow
def test_abs_error_is_shown_gated_and_reproduced(project):
    def run(error, *arguments):
        project.kernels(f"{CANCELLING}\nKERNELS = {{'kernel': {{'op': 'tanh', 'abs_error': {error}}}}}")
        return project.check(*arguments)

    first = run(4e-7, "--baseline", "b.json", "--update-baseline", "--reason", "new")
    assert first.status == 0 and "abs_error 4e-07" in (first.out / "report.html").read_text()
    assert ("tanh", "narrowed") not in run(3e-7, "--baseline", "b.json").changes
    assert run(5e-7, "--baseline", "b.json").changes == {("tanh", "narrowed")}
    assert run(100, "--out", "loose").verdicts == {("tanh", "float32"): "inconclusive"}
    failing = run(1e-9, "--out", "tight")
    assert {project.python(file).returncode for file in failing.out.rglob("*.py")} == {1}
    assert "must be a positive number" in run(-1).text


@pytest.mark.parametrize(
    ("op", "body", "declared"),
    [
        ("negative", "0 - x", ZERO),
        ("sqrt", "np.nan_to_num(np.sqrt(x))", FINITE),
        ("tanh", "np.where(abs(x) < 1e-4, x * 0, np.tanh(x))", {"abs_error": 1e-4}),
    ],
)
@pytest.mark.slow
def test_a_sweep_heeds_them(project, op, body, declared):
    for own, status in ((declared, 0), ({}, 1)):
        project.kernels(f"def {op}(x): return ({body}).astype(x.dtype)\nKERNELS = {{{op!r}: {own}}}")
        outcome = project("sweep", "-b", "kernels.py", "--op", op, "--dtype", "float16", "-j", "1")
        assert outcome.status == status, outcome.text
