"""A sample of cells for each built-in backend. `nox -s gate` and `nox -s full` run the matrices."""

import numpy as np
import pytest
from opconform.backends.numpy_cpu.backend import NumpyBackend, function_for
from opconform.backends.numpy_cpu.ops import FUNCTIONS
from opconform.backends.numpy_cpu.replay import Replay
from opconform.backends.protocol import Kernel
from opconform.conformance.plan import Plan
from opconform.conformance.running.session import Session
from opconform.spec.dtypes import FLOAT32, parse_dtypes
from opconform.spec.loading.registry import builtin_specs

SPECS = builtin_specs()
SIGNED_AND_FLOAT = ["int16", "int32", "int64", "float16", "float32", "float64"]
MINDSPORE_TESTS = [
    # Ops, dtypes and modes, as in the table in docs/specs.md.
    ("assign assign_then_read", ["bool", "integer", "float16", "float32", "float64"], ["graph"]),
    (
        "augmented_tensor_tensor augmented_tensor_number augmented_number_tensor",
        ["int64", "float16"],
        ["eager", "graph"],
    ),
    ("augmented_number_number augmented_tuple", ["int64"], ["eager", "graph"]),
    ("augmented_string", ["uint32"], ["eager", "graph"]),
    ("csr_make csr_copy csr_attributes csr_while", ["float32"], ["eager", "graph"]),
    ("fused_sum_chain fused_sqrt_chain", ["float32"], ["graph", "fused", "low_precision"]),
    ("scatter_then_read scatter_nd_then_read summary_steps igamma", ["float32"], ["graph"]),
    ("square floor rint round reciprocal", ["float16", "float32"], ["graph"]),
    ("square", SIGNED_AND_FLOAT, ["graph"]),
    ("identity", ["bool", "integer", "float16", "float32", "float64"], ["eager", "graph"]),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "dtype", "mode", "ops"),
    [
        ("numpy", "int64", "graph", "*_then_read,floor_divide,while_loop"),
        ("numba", "bfloat16", "fused", "fused_*,csr_matvec,scatter_add,if_else"),
    ],
)
def test_ops_pass_undeclared(project, backend, dtype, mode, ops):
    cell = "--op", ops, "--dtype", dtype, "--mode", mode
    outcome = project("run", "-b", backend, *cell, "--profile", "quick", "--invalid", "-j1")
    cells = outcome.results["cells"]
    assert outcome.status == 0, outcome.text
    assert len(cells) >= 5
    assert all(c["verdict"] == "pass" and not c["declined"] and c["kernels"] == [{"name": c["op"]}] for c in cells)


@pytest.fixture(scope="module")
def cell_list():
    with Session(Plan(backends=("numpy", "numba"))) as session:
        return session.cell_list()


def test_low_precision_cells_are_float32_programs_and_reductions(cell_list):
    cells = {(op, dtype) for _, op, dtype, mode in cell_list.keys if mode == "low_precision"}
    rounding = [x for x in SPECS.values() if x.shape == "reduce" or (x.formula and x.accuracy.kind != "exact")]
    assert cells == {(spec.name, "float32") for spec in rounding if FLOAT32 in spec.dtypes}
    assert cell_list.keys == cell_list.claimed


@pytest.mark.parametrize(("ops", "dtypes", "modes"), MINDSPORE_TESTS)
def test_mindspores_tests_have_cells(cell_list, ops, dtypes, modes):
    wanted = {(op, dtype.name, mode) for op in ops.split() for dtype in parse_dtypes(dtypes) for mode in modes}
    assert wanted <= {key[1:] for key in cell_list.claimed if key[0] == "numba"}


def test_a_mode_that_a_backend_lacks_is_unsupported(project):
    outcome = project("run", "-b", "numpy", "--op", "add,fused_sum_chain", "--dtype", "float32", "--mode", "fused")
    assert (outcome.status, set(outcome.verdicts.values())) == (3, {"unsupported"})


def test_numpy_plans_a_graph_once():
    code = "unused = x * y\nwhile count > 0:\n    v += x\n    count = count - 1\nreturn v + 2"
    program, resolved = SPECS["random_program"].formula.program(FLOAT32, {"variant": code}), []
    replay = Replay(program, lambda node: resolved.append(node.op) or function_for(node))
    planned, x = list(resolved), np.ones(2, np.float32)
    for count in (0, 3):
        assert replay(x, x, x.copy(), 0.0, np.int32(count), np.zeros(2, np.int32))[0].tolist() == [3 + count] * 2
    assert resolved == planned
    assert "multiply" not in planned
    assert isinstance(NumpyBackend().compile(program, Kernel(op="random_program", mode="graph")), Replay)


@pytest.mark.parametrize(("op", "x", "right"), [("log", 0.7821045, -0.245766926), ("log10", 0.7499303, -0.124979086)])
def test_numpy_avoids_the_vector_loops_that_pass_the_limit(op, x, right):
    assert FUNCTIONS[op](np.float32([x])) == np.float32(right)


@pytest.mark.slow
def test_a_large_case_of_loose_results_leaves_a_cell_conclusive(project):
    """The variance of a lone term is 0, with a set that has some width."""
    cell = "--op", "var", "--dtype", "float32", "--mode", "eager"
    outcome = project("run", "-b", "numpy", *cell, "--profile", "quick", "--shape", "100000,1")
    assert outcome.verdicts == {("var", "float32"): "pass"}


@pytest.mark.parametrize("op", ["min", "max"])
@pytest.mark.slow
def test_extremes_in_low_precision_are_conclusive(op):
    with Session(Plan(backends=["numba"])) as session:
        assert session.check(("numba", op, "float32", "low_precision")).verdict == "pass"


@pytest.mark.slow
def test_extremes_in_low_precision_meet_long_rows_past_the_range_of_float16(tmp_path):
    (file := tmp_path / "kernels.py").write_text("""
import numpy as np
KERNELS = {"min": {"mode": "low_precision"}}
def min(x, axis=None, keepdims=False):
    least = np.array(np.min(x, axis=axis, keepdims=keepdims))
    if x.size > 1000 * least.size:
        least[np.isfinite(least) & (least < -65504)] = -65504
    return least
""")
    with Session(Plan(backends=[str(file)])) as session:
        cell = session.check((str(file), "min", "float32", "low_precision"))
    assert {failure.check for failure in cell.failures} == {"value"}
