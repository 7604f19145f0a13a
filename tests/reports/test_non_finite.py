"""Wrong results that have no finite error: how they are counted, added up and put in words."""

import numpy as np
import pytest
from opconform.conformance.checking.accuracy import ErrorMeter
from opconform.conformance.results.model import Sweep
from opconform.conformance.results.sweeps import combined
from opconform.oracle.comparison import compare
from opconform.oracle.evaluation import Evaluation
from opconform.oracle.results import PointResult
from opconform.oracle.sets.accepted import exactly
from opconform.reports.sweep import sweep_lines
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs
from report_samples import cell

NAN, INF = np.nan, np.inf


def measured(op, x, got):
    meter = ErrorMeter(FLOAT32, is_pointwise=True)
    compare(Evaluation(builtin_specs()[op], FLOAT32, [np.float32(x)], {}).results[0], np.float32(got), observer=meter)
    return meter.summary()


def swept(accuracy):
    sweep = Sweep(kernel="sqrt", operands={"x": "float32"}, inputs=2**32, planned=1)
    return cell("fail", "sqrt", accuracy=accuracy, sweeps=[sweep])


def test_each_misplaced_or_missing_special_value_counts_in_its_band():
    accuracy = measured("sqrt", [1, 1, 1, 4, -4, 9], [NAN, INF, NAN, NAN, 2, 3.5])
    assert (accuracy.non_finite, accuracy.non_finite_by_magnitude) == (5, [(0, 3), (2, 2)])
    assert accuracy.worst_at == "x=9.0 gave 3.5"


def test_an_accepted_nan_is_not_counted():
    assert measured("sqrt", [-1, -1, NAN, 9], [NAN, -NAN, NAN, 3.5]).non_finite == 0


def test_a_result_that_only_multiprecision_accepts_is_not_counted(monkeypatch):
    monkeypatch.setattr(PointResult, "reconsidered", lambda *_: exactly(FLOAT32, np.float32([NAN])))
    assert measured("exp", [1, 0], [NAN, 1.5]).non_finite == 0


def test_results_that_are_all_nan_have_a_count_and_no_worst_error():
    accuracy = measured("exp", [1, 1.5], [NAN, NAN])
    assert (accuracy.non_finite, accuracy.worst_at, accuracy.by_magnitude) == (2, "", [])


def test_the_parts_of_a_sweep_add_up_by_band():
    first, second = measured("sqrt", [1, 4], [NAN, NAN]), measured("sqrt", [4, 9], [NAN, 3.5])
    whole = combined(swept(first), swept(second))
    assert whole.accuracy.non_finite_by_magnitude == [(0, 1), (2, 2)]
    assert [" ".join(line.split()) for line in sweep_lines(whole)][1:] == [
        "worst error: not finite, in 3 wrong results",
        "worst finite error: 2,100,000.0000 ULP, where x=9.0 gave 3.5",
        "1 over 2,048 ULP",
        "3 wrong with no finite error, such as a NaN",
    ]


@pytest.mark.slow
def test_a_run_counts_the_nans_of_elementwise_ops_reductions_and_formulas(project):
    project.kernels("""
        def exp(x): return np.where(x == 1, np.float32(np.nan), np.exp(x))
        def sum(x, axis, keepdims): return np.sum(x, axis, keepdims=keepdims) * np.float32(np.nan)
        def softmax(x, axis): return np.exp(x) / np.exp(x).sum(axis, keepdims=True)
        def sqrt(x): return np.sqrt(x)
    """)
    found = {each["op"]: each["accuracy"] for each in project.check("-j", "1").results["cells"]}
    assert {op for op, accuracy in found.items() if accuracy["non_finite"]} == {"exp", "sum", "softmax"}
    assert found["exp"]["non_finite_by_magnitude"] == [[0, found["exp"]["non_finite"]]]
