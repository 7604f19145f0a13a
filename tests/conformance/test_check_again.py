"""What `check` takes a kernel to assume of its lengths, and what it leaves on disk from run to run."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from opconform.conformance import check
from opconform.conformance.running import checking

X = np.ones((4, 8), np.float32)
quick = partial(check, profile="quick")


@pytest.fixture(autouse=True)
def _in_one_folder(tmp_path_factory, monkeypatch):
    (folder := tmp_path_factory.getbasetemp() / "check").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)


def both_scaled(q, k, scale):
    return q * scale, k * scale / q.shape[1]


def test_equal_lengths_of_operands_that_never_meet_are_tied_if_the_kernel_needs_that():
    def with_one_batch(q, k, scale):
        return both_scaled(q, k, scale) if len(q) == len(k) else os.abort()

    assert "k_0 is q_0: the kernel fails where they differ" in str(quick(with_one_batch, both_scaled, X, X, X[0]))
    assert "k_0" in quick(both_scaled, both_scaled, X, X, X[0]).largest


def test_lengths_that_meet_in_a_result_are_not():
    with pytest.raises(AssertionError, match="does not conform"):
        quick(lambda x, y: x @ y[: len(x)].T, lambda x, y: x @ y.T, X, X)


def test_an_input_keeps_a_length_that_the_reference_fixes_in_another_if_the_kernel_needs_that():
    def step_by_step(x, gate):
        return np.stack([x[t] * gate[t] for t in range(x.shape[0])])

    def by_the_gates_rows(x, gate):
        return np.stack([x[t] * row for t, row in enumerate(gate)])

    assert "gate_0 is 4: so is that axis" in str(quick(by_the_gates_rows, step_by_step, X, X))
    assert quick(lambda x, gate: x * gate[:4], step_by_step, X, X).largest["gate_0"] > 4


def test_a_sequence_whose_cost_is_its_square_gets_the_length_of_the_example():
    def windowed(x, window=700):
        distance = np.arange(len(x))[:, None] - np.arange(len(x))
        return np.where((distance >= 0) & (distance < window), x @ x.T, 0).sum(-1)

    x = np.ones((720, 8), np.float32)
    assert quick(lambda x: windowed(x), windowed, x).largest["x_0"] >= 720


@pytest.mark.slow
def test_a_later_run_replaces_what_a_failure_left_and_a_pass_removes_it():
    def left():
        return sorted(Path("opconform-out").glob("*/*tripled*"))

    runs = []
    for _ in range(2):
        checking._CHECKS_SO_FAR.clear()  # As in a new process.
        with pytest.raises(AssertionError, match="reproduce"):
            quick(partial(tripled, factor=2), tripled, X[0])
        runs.append(left())
    assert runs[0] == runs[1] and {each.parent.name for each in runs[0]} == {"checks", "failures"}
    checking._CHECKS_SO_FAR.clear()
    quick(tripled, tripled, X[0])
    assert not left()


def tripled(x, factor=3):
    return x * factor
