"""The built-in ops are monotonic where their specs say, and the oracle assumes it nowhere else."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from opconform.oracle import evaluate
from opconform.oracle.intervals.bounds import Bounds
from opconform.oracle.intervals.pointwise import elementwise
from opconform.oracle.intervals.rounding import Rounding
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations

SPECS = builtin_specs()
OF_FLOATS = {name: spec for name, spec in SPECS.items() if spec.is_elementwise and FLOAT32 in spec.dtypes}
SIZES = np.sort(np.float32([*np.geomspace(1e-6, 1e6, 25), *np.linspace(0.13, 7, 25)]))
GRID = np.concatenate([-SIZES[::-1], SIZES])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("op", [name for name, spec in OF_FLOATS.items() if spec.turns is not None])
def test_an_op_is_monotonic_between_its_turns(op):
    spec = SPECS[op]
    count, ends = len(spec.inputs), sorted({-np.inf, 0, np.inf, *spec.turns})
    for at, others, (low, high) in product(range(count), product((-2.5, 0.3, 40), repeat=count - 1), pairwise(ends)):
        x = GRID[(low < GRID) & (high > GRID)]
        inputs = [np.full_like(x, other) for other in others]
        inputs.insert(at, x)
        if spec.outside_domain(FLOAT32, inputs).any():
            continue
        y = evaluate(op, *inputs).astype(float)
        assert (y[1:] >= y[:-1]).all() or (y[1:] <= y[:-1]).all() or np.isnan(y).all(), (at, others, low)


def test_the_ops_that_do_not_say():
    """Each is a primitive in a formula, or has an interval rule of its own."""
    silent = {str(spec.reference) for spec in OF_FLOATS.values() if spec.turns is None}
    assert silent == {
        "astype",
        "where",
        "equal",
        "not_equal",
        "assign",
        "pow",
        "remainder",
        "lgamma",
        "sin",
        "cos",
        "tan",
    }


def between(low, high):
    return Bounds.of(np.float32(low)).between(np.float64(low), np.float64(high))


def test_without_the_key_a_range_may_give_anything():
    silent, rounding = replace(SPECS["exp"], turns=None), Rounding(Relaxations())
    result = elementwise(silent, [between([1, 1], [1, 2])], {}, rounding)
    assert 2.7 < result.low[0] <= result.high[0] < 2.8
    assert (result.low[1], result.high[1]) == (-np.inf, np.inf)
    assert elementwise(SPECS["equal"], [between([1], [3]), between([2], [2])], {}, rounding).high.all()
