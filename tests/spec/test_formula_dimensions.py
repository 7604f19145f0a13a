"""A formula can name any dimension that its operands' shapes decide."""

import numpy as np
import pytest
from membership import assert_accepted
from opconform.backends.loading import load_backend
from opconform.backends.protocol import Kernel
from opconform.oracle import evaluate
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import load_specs
from opconform.spec.primitives import PRIMITIVES

GROUPED = """
op: grouped
operands: {q: [t, h * g, d], k: [t, h, d]}
dtypes: [float]
formula: reshape(reshape(q, (t, h, g, d)) * k[:, :, None], (t, h * g, d))
"""


@pytest.mark.parametrize(
    "dim",
    [
        "h * g",
        "g * h + 1",
        "(g + 2) * h",
        "2 * g + h",
        "h * (h + g)",
        "80 - g",
        "-g * h + 80",
        "a * g",
        "a * h * g - h",
    ],
)
def test_a_name_is_worked_out_from_a_length(project, dim):
    path = project.write(
        "mine.yaml",
        f"""
        op: mine
        signature: {{attrs: {{a: {{default: 2}}}}}}
        operands: {{x: ["{dim}"], y: [h]}}
        dtypes: [float32]
        formula: |
          h = 100
          return arange(g)
        """,
    )
    x, y = np.ones(eval(dim, {"g": 5, "h": 3, "a": 4}), np.float32), np.ones(3, np.float32)
    assert evaluate("mine", x, y, specs=path, a=4).tolist() == [0, 1, 2, 3, 4]
    specs = load_specs([path])
    emitted = {node.op for node in specs["mine"].formula.program(FLOAT32, {"a": 4}).nodes}
    assert emitted - PRIMITIVES.keys() <= set(specs.signatures()["mine"]["uses"])


@pytest.mark.parametrize(("h", "g"), [(2, 3), (1, 1), (2, 0), (0, 3)])
@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("numpy", "graph"),
        pytest.param("jax", "fused", marks=[pytest.mark.frameworks, pytest.mark.xdist_group("frameworks")]),
    ],
)
def test_heads_in_groups(project, name, mode, h, g):
    pytest.importorskip(name)
    path, rng = project.write("grouped.yaml", GROUPED), np.random.default_rng(0)
    q, k = rng.random((4, h * g, 5), np.float32), rng.random((4, h, 5), np.float32)
    expected = q * np.repeat(k, g, axis=1)
    np.testing.assert_array_equal(evaluate("grouped", q, k, specs=path), expected, strict=True)
    assert_accepted("grouped", [q, k], expected, specs=path)
    program = load_specs([path])["grouped"].formula.program(FLOAT32, {})
    (got,) = load_backend(name)[0].compile(program, Kernel(op="grouped", name="grouped", mode=mode))(q, k)
    np.testing.assert_array_equal(got, expected, strict=True)
