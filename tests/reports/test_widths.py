"""What is measured of the accepted sets: their widths, and the true value and limit at the worst error."""

import numpy as np
import pytest
from opconform.conformance.checking.accuracy import ErrorMeter
from opconform.oracle.comparison import compare
from opconform.oracle.evaluation import Evaluation
from opconform.oracle.screening import screen
from opconform.oracle.sets.accepted import Intervals
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs


def result_of(op, x):
    return Evaluation(builtin_specs()[op], FLOAT32, [x], {}).results[0]


def test_the_worst_error_comes_with_its_true_value_and_limit():
    meter = ErrorMeter(FLOAT32, is_pointwise=True)
    compare(result_of("sqrt", np.float32([4, 9, 1e6])), np.float32([2.0000002, 3.5, 1000.0001]), observer=meter)
    accuracy = meter.summary()
    assert (accuracy.worst_at, accuracy.worst_true, accuracy.worst_limit) == ("x=9.0 gave 3.5", "3.0", 0.5)


def test_widths_count_the_results_that_screening_never_looks_at():
    x = np.random.default_rng(0).uniform(2, 9, 100_000).astype(np.float32)
    x[:25_000] = -1
    with np.errstate(invalid="ignore"):
        got = np.log(x.astype(np.float64)).astype(np.float32)
    meter = ErrorMeter(FLOAT32, is_pointwise=True)
    screen(result_of("log", x), got, meter)
    only_nan, *within_ulps = meter.summary().widths
    assert (only_nan, sum(within_ulps)) == pytest.approx((25_000, 75_000), rel=0.1)
    assert len(within_ulps) == 3


def test_many_small_results_are_estimated_from_few(monkeypatch):
    measured, limits = [], Intervals.limits
    monkeypatch.setattr(Intervals, "limits", lambda self, at: measured.append(at) or limits(self, at))
    meter, x = ErrorMeter(FLOAT32, is_pointwise=True), np.float32([4, 9])
    for _ in range(400):
        compare(result_of("sqrt", x), np.sqrt(x), observer=meter)
    assert meter.so_far(digits=3).widths == [pytest.approx(800, rel=0.07)]
    assert len(measured) < 80
