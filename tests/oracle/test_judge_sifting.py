"""The sifter skips most sets, and must still find just what the sets of every element do."""

import numpy as np
import pytest
from opconform.conformance.checking.accuracy import ErrorMeter
from opconform.oracle.comparison import pieces
from opconform.oracle.results import PointResult
from opconform.oracle.screening import joined
from opconform.oracle.sifting import Sifter
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations

UNARY = [
    x.name
    for x in builtin_specs().values()
    if x.is_elementwise and len(x.inputs) == 1 and x.results.get(FLOAT32) == (FLOAT32,)
]
SIZE = 300
STARTS = [0, 0x00800100, 0x30000000, 0x34000000, 0x3E123456, 0x3F317200, 0x3F7FFF80, 0x3F800000, 0x40490F80]
STARTS += [0x42AEAC00, 0x42B17180, 0x42C00000, 0x60000000, 0x7F7FFF80, 0x7F800000, 0x7FC00000]
"""Around the ends of the range, the turns of the ops, and where exp meets 2, overflows and underflows."""


def stretch(op, start, size=SIZE, relaxations=None):
    spec, x = builtin_specs()[op], np.arange(start, start + size, dtype=np.uint32).view(np.float32)
    expected = PointResult(spec, FLOAT32, [x], spec.defaults, relaxations or Relaxations(), memo={})
    return expected, joined([sets.best for _, sets in expected.accepted(FLOAT32)])


def moved(best, steps):
    return (best.view(np.int32) + np.asarray(steps, np.int32)).view(np.float32)


def sifted(expected, got):
    meter = ErrorMeter(FLOAT32, is_pointwise=True)
    sifter = Sifter(got.size, meter, meter.count_inexact)
    found = sifter.screen(expected, got)
    return found.rejected.tolist(), found.decisive + sifter.finish(), figures(meter)


def by_every_set(expected, got):
    meter, found = ErrorMeter(FLOAT32, is_pointwise=True), list(pieces(expected, got))
    for piece in found:
        meter(expected, piece)
    rejected = joined([piece.start + piece.rejected for piece in found])
    return rejected.tolist(), sum(np.count_nonzero(piece.decisive) for piece in found), figures(meter)


def figures(meter):
    """Correctly rounded results are only sampled."""
    return meter.histogram[1:].tolist(), np.maximum(meter.worst_by_band, 0.5).tolist(), meter.unmeasured


@pytest.fixture(autouse=True)
def quietly():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(
    "op", [x if x in ("exp", "log", "sqrt", "asin") else pytest.param(x, marks=pytest.mark.slow) for x in UNARY]
)
def test_it_agrees_with_the_sets(op):
    at = np.arange(SIZE)
    for start in (sign | start for sign in (0, 1 << 31) for start in STARTS):
        expected, best = stretch(op, start)
        for steps in (0, at % 3 - 1, at % 5 - 2, (at == 7) * 3, (at == 7) * -4, (at == SIZE - 1) << 22):
            assert sifted(expected, moved(best, steps)) == by_every_set(expected, moved(best, steps)), hex(start)


@pytest.mark.parametrize(
    "relaxations",
    [Relaxations(ulp={"exp": 2**24}), Relaxations(abs_error=9), Relaxations(frozenset({"approx_math"}))],
    ids=["ulp", "abs_error", "approx_math"],
)
def test_a_wider_set_is_not_taken_for_the_plain_one(relaxations):
    expected, best = stretch("exp", 0x3FC00000, relaxations=relaxations)
    assert sifted(expected, moved(best, 1)) == by_every_set(expected, moved(best, 1))


@pytest.mark.parametrize(("op", "start"), [("exp", 0x3E800000), ("exp", 0x20000000), ("sqrt", 0xBF000000)])
def test_a_long_stretch_needs_few_sets_and_still_shows_one_wrong_result(op, start):
    expected, best = stretch(op, start, size=70_000)
    got, seen = moved(best, np.arange(best.size) % 2 * (start == 0x3E800000)), []
    sifter = Sifter(got.size, lambda _, piece: seen.append(piece.got.size), lambda _: None)
    assert sifter.screen(expected, got).decisive + sifter.finish() == got.size
    assert sum(seen) < 500
    got[40_001] = 5
    assert sifted(expected, got) == by_every_set(expected, got)
    assert sifted(expected, got)[0] == [40_001]
