"""Programs from end to end: faulty compilers and fused kernels are caught, and legal ones pass."""

import re
import shutil
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from corpus.registry import load
from kernels import compilers
from membership import assert_accepted
from opconform.backends import Kernel
from opconform.conformance.generation.cases import cases
from opconform.conformance.generation.generator import CaseGenerator
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs

ROOT = Path(__file__).parents[2]
SMALLEST = {
    "dropping_unread_writes": "if s > 0:\n    assign(x, y)",  # As the last line, the write would be returned.
    "dropping_summaries": "tensor_summary('v', v, 0)",
    "sinking_reads": "old = v * x\nv += y\nreturn old",
    "baking_scalars": "return s",
    "specializing_on_equal_scalars": "return s",
    "cancelling": "return x + y - y",
    "reassociating": "return x + y + v",
    "recording_by_reference": None,
    "baking_variables": None,
    "testing_loops_at_the_bottom": None,
}
"""For some of the faulty compilers: what a random program should shrink to."""


def node_count(code):
    return len(builtin_specs()["random_program"].formula.program(DTYPES["float32"], {"variant": code}).nodes)


def run_compiler(project, name, ops, *more):
    return project(
        "run", "-b", compilers.__file__, "--set", f"compiler={name}", "--op", ops, "--profile", "quick", "-j1", *more
    )


@pytest.mark.power
@pytest.mark.parametrize(
    "name", [name if name == "cancelling" else pytest.param(name, marks=pytest.mark.slow) for name in SMALLEST]
)
def test_a_faulty_compiler_is_caught_shrunk_and_reproduced(project, name):
    fault, smallest = load("faults")[name], SMALLEST[name]
    outcome = run_compiler(project, name, fault.op, "--dtype", "float32", "-x", "--profile", "standard")
    failure = next(failure for failure in outcome.failures if failure["check"] == fault.check)
    assert "intermittent" not in failure
    if smallest:
        code = failure["calls"][-1]["program"]["formula"]
        assert node_count(code) == node_count(smallest), code
        assert f"| {code.splitlines()[0]}" in outcome.text
    assert "FAILS" in project.python(outcome.out / failure["reproducer"]).stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "dtype", "allows"),
    [
        ("long_double", "float64", ""),
        ("double", "float16", ""),
        ("half", "float32", ""),
        ("reassociating", "float32", "fast_math"),
        ("cancelling", "float32", "fast_math"),
    ],
)
def test_a_compiler_that_keeps_to_its_freedoms_passes(project, name, dtype, allows):
    outcome = run_compiler(project, name, "fused_*,random_program", "--dtype", dtype, "--set", f"allows={allows}")
    assert list(outcome.verdicts.values()) == ["pass"] * 3, outcome.text


def generated(op, dtype, mode="fused", profile="standard"):
    generator = CaseGenerator(builtin_specs()[op], DTYPES[dtype], Kernel(op=op, mode=mode), profile, 0)
    return (case for case, _ in cases(generator))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.slow
def test_one_dropped_term_shows_in_every_class_of_sizes(dtype):
    """Past any size, in either parity, some result leaves its accepted set whichever term is left out."""
    sizes, proven = set(), set()
    for case in (case for case in generated("fused_sum_chain", dtype) if not case.tests_noise):
        x, y, z = (operand.astype(np.float64) for operand in case.inputs)
        size = x.size.bit_length(), x.size % 2
        sizes |= {size} if x.size else set()
        if x.size and size not in proven:
            with np.errstate(all="ignore"):
                terms = 2 * (y + (x - y) * x)
                lacking = (z.flat[0] + 1 + (terms.sum() - np.unique(terms))).astype(DTYPES[dtype].numpy)
                accepted = case.evaluation.results[0].usual.holds(lacking, np.zeros(lacking.size, int))
            proven |= set() if accepted.any() else {size}
    assert {octave for octave, _ in proven} >= {*range(1, 18), 21}
    assert all(any(other >= octave and own == parity for other, own in proven) for octave, parity in sizes)


def test_each_program_gets_new_values_scalars_shapes_and_trip_counts():
    calls = {}
    for case in generated("random_program", "float32", "graph", "quick"):
        calls.setdefault(case.call.program.text, []).append(case)
    assert len(calls) == 7
    for own in calls.values():
        assert ("0.0", "-0.0") in pairwise(repr(case.inputs[3].item()) for case in own)
        assert len({case.inputs[0].shape for case in own}) >= 3
        assert {0, 1, 4} <= {case.inputs[4].item() for case in own}


@pytest.mark.parametrize("op", ["sum", "divide", "scatter_nd_add", "scatter_then_read"])
def test_no_compiled_program_is_called_under_three_times(op):
    assert min(Counter(case.call.program.text for case in generated(op, "int8", "graph", "quick")).values()) >= 3


def test_a_float16_intermediate_fails_fused_and_passes_low_precision():
    x, y = np.random.default_rng(0).uniform(1, 2, (2, 256)).astype(np.float32)
    narrow = -(y + np.sqrt(x).astype(np.float16))
    assert_accepted("fused_sqrt_chain", [x, y], narrow, mode="low_precision")
    with pytest.raises(AssertionError, match='would pass with "mode": "low_precision"'):
        assert_accepted("fused_sqrt_chain", [x, y], narrow)


@pytest.mark.power
def test_the_example_composite_passes_and_a_narrow_version_does_not(project):
    shutil.copytree(ROOT / "examples", project.folder, dirs_exist_ok=True)
    arguments = "--spec", "ops", "--dtype", "float16", "--profile", "quick"
    assert project("run", "-b", "fused_kernels.py", *arguments).verdicts == {("add_rms_norm", "float16"): "pass"}
    project.write("kernels.py", (project.folder / "fused_kernels.py").read_text().replace("np.float32", "np.float16"))
    outcome = project(
        "run", "-b", "kernels.py", *arguments, "--baseline", "b.json", "--update-baseline", "--reason", "r"
    )
    failure = outcome.failures[0]
    assert all(np.prod(operand["shape"]) <= 4 for operand in failure["calls"][-1]["inputs"])
    script = outcome.out / failure["reproducer"]
    assert (project.python("-I", script).returncode, project.python(script, "fused_kernels.py").returncode) == (1, 0)
    assert project("replay", outcome.out / failure["saved_case"]).status == 1
    assert (
        project("run", "-b", "kernels.py", *arguments, "--baseline", "b.json").verdicts["add_rms_norm", "float16"]
        == "known"
    )


PLAIN = """
import scipy.sparse

def matrix(indptr, indices, values, shape):
    return scipy.sparse.csr_array((values.copy(), indices.copy(), indptr.copy()), shape)

csr_copy = matrix
def csr_to_dense(*parts): return matrix(*parts).toarray()
def csr_matvec(*parts): return matrix(*parts[:4]) @ parts[4]
def csr_from_dense(x): return scipy.sparse.csr_array(x)
def scalar_summary(x, step): return [("scalar", step, x.copy())]
def augmented_string(x, y): return x + y
def fused_sqrt_chain(x, y, out): np.negative(y + np.sqrt(x), out=out)

def dropping_zeros(*parts):
    a = matrix(*parts)
    a.eliminate_zeros()
    return a
def reducing_empty_rows(indptr, indices, values, shape, x):
    return np.add.reduceat(np.append(values * x[indices], values.dtype.type(0)), indptr)[:-1]
def ignoring_strides(indptr, indices, values, shape):
    return indptr, indices, np.lib.stride_tricks.as_strided(values, strides=(values.itemsize,)).copy(), shape
def skipping_a_tail(x, y, out):
    out.reshape(-1)[: x.size // 4 * 4] = np.ravel(-(y + np.sqrt(x)))[: x.size // 4 * 4]
def by_reference(x, step): return [("scalar", step, x)]
def in_half(x, step): return [("scalar", step, x.astype(np.float16))]

KERNELS = {
    "dropping_zeros": {"op": "csr_copy"},
    "ignoring_strides": {"op": "csr_copy"},
    "reducing_empty_rows": {"op": "csr_matvec"},
    "skipping_a_tail": {"op": "fused_sqrt_chain"},
    "by_reference": {"op": "scalar_summary"},
    "in_half": {"op": "scalar_summary"},
}
"""


@pytest.mark.slow
def test_plain_functions_for_csr_summaries_strings_and_out(project):
    project.kernels(PLAIN)
    outcome = project.check("-j1")
    firsts = {failure["kernel"]: failure for failure in reversed(outcome.failures)}
    assert set(firsts) == set(re.findall(r'"(\w+)": {"op"', PLAIN))
    for failure in firsts.values():
        assert "FAILS" in project.python("-I", outcome.out / failure["reproducer"]).stderr
    assert project("run", "-b", "kernels.py", "--op", "augmented_string", "--profile", "quick").status == 0


INVALID = """
import ctypes

def scatter_add(ref, indices, updates):
    np.add.at(ref, indices, updates)

def remainder(x, y):
    return ctypes.string_at(0) if np.any(y == 0) else np.asarray(x % y)

def add(x, y):
    fits = all(1 in pair or len(set(pair)) == 1 for pair in zip(x.shape[::-1], y.shape[::-1]))
    return np.asarray(x + (y if fits else np.resize(y, x.shape)))

def floor_divide(x, y):
    if np.any(y == 0):
        raise ZeroDivisionError
    return np.asarray(x // y)

def csr_make(indptr, indices, values, shape):
    return indptr, indices, values, shape
"""


@pytest.mark.slow
def test_invalid_input_is_tried_only_when_asked_for(project):
    project.kernels(INVALID)
    arguments = "run", "-b", "kernels.py", "--dtype", "int16", "--profile", "quick", "-j1"
    assert project(*arguments).status == 0
    outcome = project(*arguments, "--invalid")
    verdicts = {op: verdict for (op, _), verdict in outcome.verdicts.items()}
    assert verdicts == {
        "scatter_add": "fail",
        "remainder": "crash",
        "add": "fail",
        "floor_divide": "pass",
        "csr_make": "fail",
    }
    for failure in (failure for failure in outcome.failures if failure["check"] == "no_error"):
        assert "must raise" in project.python("-I", outcome.out / failure["reproducer"]).stderr
        assert project("replay", outcome.out / failure["saved_case"]).status == 1


def test_outer_products_are_scaled_down_unless_the_user_names_the_shape(project):
    project.write("outer.yaml", "op: outer\noperands: {x: [n]}\ndtypes: [float32]\nformula: x[:, None] * x")
    project.kernels("def outer(x):\n    assert len(x) < 2000\n    return np.outer(x, x)")
    assert project.check("--spec", "outer.yaml", "--invalid").status == 0
    refused = project.check("--spec", "outer.yaml", "--shape", "10000000")
    assert (refused.status, "GB of memory" in refused.text) == (2, True)


def test_a_cache_keyed_by_the_array_is_caught(project):
    project.kernels(
        """
        last = {}
        def identity(x):
            if last.get("x") is not x:
                last.update(x=x, copy=x.copy())
            return last["copy"].copy()
        """
    )
    outcome = project("run", "-b", "kernels.py", "--dtype", "bool", "--profile", "quick")
    assert [len(failure["calls"]) for failure in outcome.failures] == [2]
    assert "FAILS" in project.python("-I", outcome.out / outcome.failures[0]["reproducer"]).stderr
