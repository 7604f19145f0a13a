"""A node with several results means the same to the oracle and to every backend."""

import numpy as np
import pytest
from opconform.backends.codegen.splitting import without_splits
from opconform.backends.loading import load_backend
from opconform.backends.protocol import Kernel
from opconform.oracle import evaluate
from opconform.spec.dtypes import FLOAT32
from opconform.spec.errors import UsageError
from opconform.spec.inference import inferred_shapes
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.program import Program, walk

SPECS = builtin_specs()
X = np.arange(24, dtype=np.float32).reshape(4, 6)
MEANINGS = {
    "gate, up = split(x, 2)\nreturn gate * up": [X[:, :3] * X[:, 3:]],
    "split(x, 4, axis=0)": np.split(X, 4),
    "split(x + y, 3)[-1]": [2 * X[:, 4:]],
    "a, b = split(x, 2)\na += 1\nreturn a, b, x": [X[:, :3] + 1, X[:, 3:], X],
    "i = 0\nwhile i < 2:\n    a, b = split(x, 2, 0)\n    x = concat([b + 1, a])\n    i += 1\nreturn x": [X + 1],
    "split(x[:, :0], 2)": [X[:, :0]] * 2,
}
FRAMEWORKS = [("torch", "eager"), ("jax", "eager"), ("jax", "fused"), ("array-api:array_api_strict", "eager")]
BACKENDS = [
    *(("numpy", mode) for mode in ("eager", "graph")),
    *(("numba", mode) for mode in ("eager", "fused")),
    *(
        pytest.param(*each, marks=[pytest.mark.frameworks, pytest.mark.xdist_group("frameworks")])
        for each in FRAMEWORKS
    ),
]


def program_of(code):
    return SPECS["random_program"].formula.program(FLOAT32, {"variant": code})


def inputs():
    return X.copy(), X.copy(), X.copy(), 1.0, np.array(0, np.int32), np.zeros(4, np.int32)


def run(name, mode, code):
    pytest.importorskip(name.rpartition(":")[2])
    kernel = Kernel(op="random_program", name="random_program", mode=mode)
    return load_backend(name)[0].compile(program_of(code), kernel)(*inputs())


def assert_same(got, expected):
    for x, y in zip(got, expected, strict=True):
        np.testing.assert_array_equal(x, y, strict=True)


@pytest.mark.parametrize("code", MEANINGS)
def test_the_oracle_and_the_inferred_shapes(code):
    got, program = evaluate("random_program", *inputs(), variant=code), program_of(code)
    assert_same(got if isinstance(got, tuple) else [got], MEANINGS[code])
    shapes = inferred_shapes(program, SPECS, [np.shape(x) for x in inputs()])
    assert [shapes[name] for name in program.outputs] == [x.shape for x in MEANINGS[code]]


@pytest.mark.parametrize(("name", "mode"), BACKENDS)
def test_a_backend(name, mode):
    for code, expected in MEANINGS.items():
        assert_same(run(name, mode, code), expected)
    with pytest.raises((ValueError, TypeError, RuntimeError)):
        run(name, mode, "split(x, 4)")


@pytest.mark.cuda
def test_a_users_formula_on_the_cuda_kernels(project):
    project.write(
        "ops/glu.yaml",
        """
        op: glu
        operands: {x: [m, 2 * n]}
        dtypes: [float32]
        formula: |
          gate, up = split(x, 2)
          return gate * up, up
        """,
    )
    arguments = "--spec", "ops", "--op", "glu", "--mode", "fused", "--profile", "quick"
    outcome = project("run", "-b", "cuda-host", *arguments)
    if outcome.status == 3:
        pytest.skip("cuda-host is unavailable")
    assert outcome.verdicts == {("glu", "float32"): "pass"}, outcome.text


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("split(x, 4)", "6 does not divide into 4 equal parts"),
        ("split(x, 2, axis=2)", "axis=2"),
        ("split(x, 1)", "fixed number of equal parts"),
        ("split(x, x.shape[0])", "fixed number of equal parts"),
        ("a, b = split(x, 3)\nreturn a", "2 names need as many values"),
        ("split(x, 2)[2]", "an index into 2 values"),
    ],
)
def test_a_wrong_split(code, message):
    with pytest.raises(UsageError, match=message):
        evaluate("random_program", *inputs(), variant=code)


@pytest.mark.parametrize("code", MEANINGS)
def test_the_text_is_read_back(code):
    program = program_of(code)
    assert Program.parse(program.text) == program
    lowered = without_splits(program)
    assert "later_results" not in lowered.text
    assert all(len(node.results) < 2 for node in walk(lowered.nodes))
