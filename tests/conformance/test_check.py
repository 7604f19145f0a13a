"""`check` with NumPy references, which needs no framework."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from opconform.conformance import check
from opconform.oracle import InconclusiveError, OpconformError

X = np.random.default_rng(0).standard_normal((6, 32)).astype(np.float16)
WEIGHT = np.random.default_rng().uniform(1, 2, 32).astype(np.float16)
"""Drawn anew by each process that imports this file."""
quick = partial(check, profile="quick")


@pytest.fixture(autouse=True)
def _in_one_folder(tmp_path_factory, monkeypatch):
    (folder := tmp_path_factory.getbasetemp() / "check").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)


def rms_norm(x, weight):
    h = x.astype(np.float32)
    return (h / np.sqrt((h * h).mean(-1, keepdims=True) + 1e-6) * weight).astype(x.dtype)


def in_float64(x, weight):
    h = x.astype(np.float64)
    return (h * weight / np.sqrt(np.square(h).sum(-1, keepdims=True) / x.shape[-1] + 1e-6)).astype(x.dtype)


def loses_its_tail(x, weight):
    h = x.astype(np.float32)
    whole = h[:, : x.shape[1] // 8 * 8] if x.shape[1] > 8 else h
    return (h / np.sqrt((whole * whole).sum(-1, keepdims=True) / x.shape[1] + 1e-6) * weight).astype(x.dtype)


def scaled(x):
    return x * WEIGHT


def test_a_correct_kernel_passes_and_says_what_was_covered():
    checked = quick(in_float64, rms_norm, X, WEIGHT)
    assert checked.cases > 100 and min(checked.largest.values()) > 1000
    assert "the shapes are x[x_0, x_1], weight[x_1]" in str(checked)


def test_a_failure_has_a_small_input_and_a_reproducer():
    assert np.array_equal(loses_its_tail(X, WEIGHT), rms_norm(X, WEIGHT))
    with pytest.raises(AssertionError, match=r"(?s)float16\[1, 9\].*allowed") as caught:
        quick(loses_its_tail, rms_norm, X, WEIGHT)
    script = str(caught.value).partition("reproduce: python ")[2].split()[0]
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 1 and "FAILS" in done.stderr


def test_the_search_stays_within_what_a_kernel_takes():
    def fussy(x, weight):
        assert x.shape[1] % 8 == 0, "whole vectors"
        if x.shape[1] > 512 or not x.flags.c_contiguous:
            raise ValueError("no")
        return loses_its_tail(x, weight)

    said = str(quick(fussy, rms_norm, X, WEIGHT))
    assert "x_1 is a multiple of 8 up to 512" in said and "x is contiguous" in said and "weight is" not in said


def test_a_wrong_result_within_those_limits_fails():
    def fussy(x, weight):
        assert x.shape[1] == 32
        return rms_norm(x, weight) * np.float16(1 + (len(x) > 300))

    with pytest.raises(AssertionError, match=r"float16\[301, 32\]"):
        quick(fussy, rms_norm, X, WEIGHT)


def test_dims_limits_a_dimension_by_any_axis_that_has_it():
    assert quick(loses_its_tail, rms_norm, X, WEIGHT, dims={"weight_0": [8, 64]}).largest["x_1"] == 64
    with pytest.raises(OpconformError, match=r"'n' is no free dimension; the shapes are x\[x_0, x_1\]"):
        quick(rms_norm, rms_norm, X, WEIGHT, dims={"n": [8]})


def test_a_kernel_that_takes_nothing_does_not_pass():
    def absent(x):
        raise NotImplementedError("later")

    with pytest.raises(InconclusiveError, match="declined every case"):
        quick(absent, scaled, X)


@pytest.mark.slow
def test_an_assertion_on_the_example_itself_is_a_failure():
    def broken(x):
        assert x is None

    with pytest.raises(AssertionError, match=r"forward, float16: .*\n.*\n.*AssertionError"):
        quick(broken, scaled, X)


@pytest.mark.slow
def test_a_crash_fails_one_check_and_a_worker_serves_many():
    with pytest.raises(AssertionError, match="SIGABRT"):
        quick(lambda x: os.abort(), scaled, X)
    seen = Path("processes").resolve()

    def noting(x):
        (seen / str(os.getpid())).touch()
        return x * WEIGHT  # A copy of this process's, which the reference must see too.

    seen.mkdir()
    quick(noting, scaled, X)
    quick(noting, scaled, X)
    assert len(list(seen.iterdir())) == 1


@pytest.mark.slow
def test_special_values_come_only_if_the_example_has_them_or_they_are_asked_for():
    def relu(x):
        return np.maximum(x, 0)

    def drops_nan(x):
        return np.fmax(x, 0)

    x = X[0].astype(np.float32)
    quick(drops_nan, relu, x)
    with pytest.raises(AssertionError, match="nan"):
        quick(drops_nan, relu, np.append(x, np.float32("nan")))
    with pytest.raises(AssertionError, match="nan"):
        quick(drops_nan, relu, x, strict=True)


def test_the_range_of_an_index_comes_from_its_use():
    def through_int8(table, ids):
        return table[ids.astype(np.int8)]

    with pytest.raises(AssertionError, match="ids is from 0 to under table_0"):
        quick(through_int8, lambda table, ids: table[ids], X, np.array([0, 3]))


def test_a_reference_that_the_formula_does_not_match_is_no_failure_of_the_kernel():
    rng = np.random.default_rng(0)
    with pytest.raises(OpconformError, match="disagrees with the reference"):
        quick(lambda x: x, lambda x: x + rng.standard_normal(32).astype(np.float16), X)


def test_an_epsilon_from_finfo_is_that_of_the_example():
    def damped(x):
        return x / (abs(x) + np.finfo(x.dtype).eps)

    quick(damped, damped, X)


def test_what_cannot_be_traced_is_named_with_its_line():
    with pytest.raises(OpconformError, match=r"(?s)median.*test_check.py:\d+: "):
        quick(lambda x: x, lambda x: np.median(x), X)


def test_a_large_example_is_scaled_down_and_says_so():
    said = str(quick(in_float64, rms_norm, np.ones((1024, 2048), np.float16), np.ones(2048, np.float16)))
    assert "the example is scaled down: x_0 from 1,024 to" in said and "x_1 from" not in said


def test_lengths_that_a_kernel_needs_equal_vary_together():
    def square_only(x, y):
        assert x.shape[0] == y.shape[1]
        return x @ y

    checked = quick(square_only, lambda x, y: x @ y, np.ones((8, 8), np.float32), np.ones((8, 8), np.float32))
    assert "y_1 is x_0: the kernel declines" in str(checked) and not checked.declined
    assert checked.largest.keys() == {"x_0", "x_1"} and min(checked.largest.values()) > 100


@pytest.mark.parametrize(
    ("keyword", "advice"), [("eps", "functools.partial"), ("atol", "takes no atol"), ("fast_math", "allows=")]
)
def test_a_wrong_keyword_gets_advice(keyword, advice):
    with pytest.raises(OpconformError, match=advice):
        quick(rms_norm, rms_norm, X, WEIGHT, **{keyword: 1})
