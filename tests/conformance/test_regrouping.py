"""Under fast_math, algorithms that regroup pass, and their twins with one wrong term do not."""

from pathlib import Path

import numpy as np
import pytest
from cells import checked_cell
from opconform.oracle import assert_conforms
from opconform.oracle.intervals.normwise import Convolutions
from opconform.oracle.intervals.rounding import Rounding
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations

ALGORITHMS = (Path(__file__).parents[1] / "kernels/regrouping.py").read_text()
OPS = """
op: depthwise
operands: {x: [..., n + 2, c], w: [3, c]}
dtypes: [float]
formula: x[..., :n, :] * w[0] + x[..., 1:-1, :] * w[1] + x[..., 2:, :] * w[2]
---
op: stacked
like: depthwise
formula: sum(concat([x[..., :n, None, :], x[..., 1:-1, None, :], x[..., 2:, None, :]], axis=-2) * w, axis=-2)
---
op: by_taps
operands: {x: [..., n + 2, c], w: [3, c, d]}
dtypes: [float]
formula: x[..., :n, :] @ w[0] + x[..., 1:-1, :] @ w[1] + x[..., 2:, :] @ w[2]
---
op: by_patches
like: by_taps
formula: concat([x[..., :n, :], x[..., 1:-1, :], x[..., 2:, :]], axis=-1) @ reshape(w, (3 * c, d))
---
op: affine
operands: {x: [m, k], w: [k, n], bias: [n]}
dtypes: [float]
formula: x @ w + bias
---
op: frozen_norm
operands: {x: [..., c], centre: [c], variance: [c], weight: [c], bias: [c]}
dtypes: [float]
formula: (x - centre) / sqrt(variance + 1e-5) * weight + bias
"""
CALLS = [
    ("matmul", "strassen(*operands, 1, FAULT)"),
    ("matmul", "strassen(*operands, 2, FAULT)"),
    ("affine", "strassen(*operands[:2], 2, FAULT) + operands[2]"),
    ("depthwise", "winograd(*operands, F23, FAULT)"),
    ("depthwise", "winograd(*operands, F43, FAULT)"),
    ("stacked", "winograd(*operands, F43, FAULT)"),
    ("by_taps", "winograd_over_channels(*operands, F43, FAULT)"),
    ("by_patches", "winograd_over_channels(*operands, F23, FAULT)"),
    ("by_patches", "winograd_over_channels(*operands, F43, FAULT)"),
    ("frozen_norm", "folded_norm(*operands, FAULT)"),
]
RUNS = [
    *((*CALLS[at], "quick") for at in (4, 9)),
    *(pytest.param(*each, "standard", marks=pytest.mark.slow) for each in CALLS),
]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("op", "call", "profile"), RUNS)
@pytest.mark.power
def test_only_fast_math_admits_regrouping_and_it_catches_a_wrong_term(project, op, call, profile, dtype):
    project.write("ops.yaml", OPS)

    def check(fault, **declared):
        code = f"{ALGORITHMS}\nFAULT = {fault!r}\ndef kernel(*operands): return {call}"
        return checked_cell(project, op, dtype, code, profile, **declared)

    cell = check("", allows=["fast_math"])
    assert cell.verdict == "pass", [cell.reason, *(each.message for each in cell.failures)]
    for wrong in (check(""), check("sign", allows=["fast_math"]), check("term", allows=["fast_math"])):
        assert "value" in {each.check for each in wrong.failures}


@pytest.mark.parametrize("op", ["softmax", "rope", "gelu", "layer_norm", "attention"])
def test_other_formulas_have_no_convolution(op):
    spec = builtin_specs()[op]
    rounding = Rounding(Relaxations(frozenset(["fast_math"])))
    assert not Convolutions(spec.program_in(FLOAT32, spec.defaults), rounding).taps


def test_a_long_product_still_shows_one_lost_term():
    x = np.random.default_rng(0).choice(np.float32([-1, 1]), (8, 4096))
    assert_conforms("matmul", [x, x.T], x @ x.T, allows=["fast_math"])
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms("matmul", [x, x.T], x[:, 1:] @ x.T[1:], allows=["fast_math"])
