"""Each op takes computed values in a formula, and a user's spec or import of the same name keeps its meaning."""

import itertools
from random import Random

import numpy as np
import pytest
from opconform.backends.eager import op_by_op
from opconform.backends.numpy_cpu.backend import function_for
from opconform.conformance.generation.sampling import ValueSampler
from opconform.oracle import evaluate
from opconform.oracle.comparison import compare_all
from opconform.spec.dtypes import DTYPES, FLOAT32, FLOAT64, INT64
from opconform.spec.formulas.formula import RANDOM_OPS
from opconform.spec.formulas.random_code import random_code
from opconform.spec.loading.registry import builtin_specs, load_specs
from opconform.spec.primitives import PRIMITIVES
from opconform.spec.program import walk
from opconform.spec.relaxations import Relaxations
from programs import evaluation_of_program

SPECS = builtin_specs()
HOST = SPECS["random_program"]
OPERANDS = ("x * y + v", "y * 0.3", "y * 0.3 + 2")
CALLS = {
    name: f"{name}({', '.join(OPERANDS[: len(spec.inputs)])}{', axis=-1' * ('axis' in spec.attrs)})"
    for name, spec in SPECS.items()
    if FLOAT32 in spec.dtypes and not (spec.formula or spec.in_place or spec.index_position or name in PRIMITIVES)
} | {
    "matmul": "(x * y + v) @ (y * 0.3).T",
    "gather_nd": "gather_nd(x * y + v, ids[:, None])",
    "nextafter": "nextafter(x, y)",  # Its step is the dtype's, which a float64 run does not take.
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("op", CALLS)
def test_narrow_and_wide_evaluations_are_accepted(op):
    rng, attrs = np.random.default_rng(1), {"variant": CALLS[op]}
    for dtype, distribution in itertools.product(
        (DTYPES["float16"], FLOAT32, FLOAT64), ("ordinary", "mixed", "near_one")
    ):
        x, y, v = (ValueSampler(HOST, dtype, 0).draw(distribution, rng, 240).reshape(80, 3) for _ in range(3))
        rest = [np.ones((), dtype.numpy), np.int32(0), rng.integers(0, 80, 80, np.int32)]
        program = HOST.formula.program(dtype, attrs)
        runs = [("eager", dtype), ("fused", dtype), ("fused", FLOAT64)][: 2 if op == "nextafter" else 3]
        for mode, held in runs:
            run = op_by_op(HOST.formula.program(held, attrs), function_for)
            (got,) = run(*(each.astype(held.numpy) for each in (x, y, v)), 1.0, *rest[1:])
            got = got.astype(dtype.numpy) if got.dtype == held.numpy else got
            evaluation = evaluation_of_program(HOST, program, [x, y, v, *map(np.asarray, rest)], Relaxations(mode=mode))
            comparison = compare_all(evaluation, {(0, "the result", ""): got})
            assert comparison.conforms, (dtype, distribution, mode, held, comparison.misses[0].message)
            if (dtype, distribution) == (FLOAT32, "near_one"):
                assert 2 * comparison.decisive > comparison.judged


def test_random_programs_keep_to_their_list_of_ops():
    pick = Random(0).choice
    programs = (HOST.formula.program(d, {"variant": random_code(pick, d)}) for d in (FLOAT32, INT64) * 200)
    assert {node.op for program in programs for node in walk(program.nodes)} - set(PRIMITIVES) == set(RANDOM_OPS)


def test_a_users_spec_replaces_a_built_in_op_for_that_user_alone(project):
    project.write("ops/truth.py", "def twice(x): return 2 * x")
    project.write(
        "ops/own.yaml",
        """
        {op: exp, signature: {inputs: [x]}, dtypes: [float32], reference: "truth.py:twice", accuracy: correctly_rounded}
        ---
        {op: less, like: exp}
        ---
        {op: mine, operands: {x: [...]}, dtypes: [float32], formula: exp(x) + 1}
        """,
    )
    x, ops = np.float32([0, 3]), project.folder / "ops"
    assert evaluate("mine", x, specs=ops).tolist() == [1, 7]
    assert evaluate("softmax", x, specs=ops).tolist() == evaluate("softmax", x).tolist()
    assert load_specs([ops])["less_equal"].inputs == ("x", "y")
    outcome = project("run", "--spec", "ops", "--op", "exp,less,mine,silu", "--dtype", "float32", "--profile", "quick")
    assert {op for (op, _), verdict in outcome.verdicts.items() if verdict != "unsupported"} == {"silu"}


def test_a_files_own_imports_are_not_its_kernels(project):
    project.kernels(
        """
        from math import log
        from numpy import floor, tanh
        from scipy.special import erf
        def negative(x): return -x if log(1) == erf(floor(0.5)) else x
        """
    )
    outcome = project.check()
    assert outcome.verdicts == dict.fromkeys(itertools.product(("negative", "tanh"), ["float32"]), "pass")
    assert "erf, floor, log" in outcome.text


@pytest.mark.slow
def test_cells_that_share_cases_find_what_each_would_alone(project):
    project.kernels(
        """
        KERNELS = {"fused": {"op": "divide", "mode": "fused"}, "graph": {"op": "divide", "mode": "graph"}}
        def fused(x, y): return np.where(np.abs(q := x / y) == 0.5, np.nextafter(q, 0), q)
        graph = fused
        """
    )

    def cells(*modes):
        found = project.check(*(f"--mode={mode}" for mode in modes)).results["cells"]
        return [{key: cell[key] for key in ("mode", "verdict", "digest", "decisive", "accuracy")} for cell in found]

    together = cells("graph", "fused")
    assert [cell["verdict"] for cell in together] == ["fail", "pass"]
    assert together == cells("graph") + cells("fused")
