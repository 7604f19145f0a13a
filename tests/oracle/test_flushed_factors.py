"""Under `flush_subnormals`, a regrouped product has more room only if some of its factors can make a subnormal."""

from itertools import permutations

import numpy as np
import pytest
from legal_trials import RANDOM, program_of
from opconform.oracle.intervals.bounds import Bounds
from opconform.oracle.intervals.interpreter import Interpreter
from opconform.oracle.intervals.rounding import Rounding
from opconform.spec.dtypes import DTYPES, FLOAT16
from opconform.spec.relaxations import Relaxations


def product(code, operands, *allows):
    program, given = program_of(f"return {code}, sum(v)", FLOAT16), dict(zip("xyv", operands, strict=True))
    run = Interpreter(program, RANDOM.ops, Rounding(Relaxations(frozenset(allows), mode="fused")))
    with np.errstate(all="ignore"):
        run.run(Bounds.of(np.asarray(given.get(x.name, 0), DTYPES[x.dtype].numpy)) for x in program.inputs)
    return run.values[program.outputs[0]]


def flushed(x):
    return np.where(np.abs(x) < FLOAT16.smallest_normal, np.float16(0), x)


@pytest.mark.parametrize("code", ["x * y * v", "v * (x - y)", "v * -(x * y + 1) * v"])
def test_ordinary_factors_get_no_more_room(code):
    operands = [0.013], [0.021], [30.1]
    plain, flushing = (product(code, operands, *allows) for allows in ((), ["flush_subnormals"]))
    assert (plain.low, plain.high) == (flushing.low, flushing.high)


def test_every_order_that_flushes_is_inside():
    x, y, v = operands = (2 ** np.random.default_rng(0).uniform(-12, 5, (3, 20_000))).astype(np.float16)
    for code, factors in (("x * y * v", (x, y, v)), ("x * y / v", (x, y, 1 / v)), ("x / v * y", (x, y, 1 / v))):
        found = product(code, operands, "flush_subnormals")
        for a, b, c in permutations(factors):
            with np.errstate(over="ignore"):
                got = flushed(flushed(a * b) * c)
            assert np.all(((found.low <= got) & (got <= found.high)) | np.isinf(got + found.high)), code


def test_a_factor_that_is_spread_over_a_sum_may_flush_in_each_term():
    x, y, v = operands = (2 ** np.random.default_rng(0).uniform(-12, 2, (3, 20_000))).astype(np.float16)
    got = flushed(flushed(v * x) - flushed(v * y))
    plain, flushing = (product("v * (x - y)", operands, *allows) for allows in ((), ["flush_subnormals"]))
    may_spread = plain.low < plain.high  # An exact product of exact factors stays so.
    assert np.any((got < plain.low)[may_spread])
    assert np.all(((flushing.low <= got) & (got <= flushing.high))[may_spread])
