"""`--minutes`, on a clock that the calls themselves move."""

from unittest import mock

import pytest
from opconform.conformance.plan import Plan
from opconform.conformance.results.baseline import accept, entry_of
from opconform.conformance.results.status import exit_status
from opconform.conformance.running import timed
from opconform.conformance.running.run import Runner
from opconform.conformance.running.session import Session

KERNELS = """
KERNELS = {name: {"dtypes": ["float32", "float64"]} for name in ("abs", "floor")}
def abs(x): return np.abs(x)
def floor(x): return np.floor(x) + (%s)
"""


@pytest.fixture
def run_for(project, monkeypatch):
    """Runs until as many cells as it is given have begun, and that last one is then late."""
    monkeypatch.chdir(project.folder)

    def run_for(cells, baseline=None, **plan):
        begun, check = [], Session.check

        def counted(session, key, entry=None):
            begun.append((*key[1:3], session.plan.profile, session.plan.seed))
            return check(session, key, entry)

        is_late = property(lambda plan: bool(plan.deadline) and len(begun) >= cells)
        with mock.patch.object(Session, "check", counted), mock.patch.object(Plan, "is_late", is_late):
            runner = Runner(Plan(backends=("kernels.py",), profile="quick", **plan), jobs=1, baseline=baseline)
            return timed.run_for(runner, 1, lambda *_: None), begun

    return run_for


def test_every_op_comes_before_a_second_dtype_and_the_rest_is_unchecked(project, run_for):
    project.kernels(KERNELS % "-0.0")
    results, begun = run_for(3)
    assert [each[:2] for each in begun] == [("abs", "float32"), ("floor", "float32"), ("abs", "float64")]
    checked = {cell.key[1:3]: cell.verdict for cell in results.cells if cell.verdict != "unsupported"}
    assert checked == {("abs", "float32"): "pass", ("floor", "float32"): "pass"}
    assert (exit_status(results), results.gaps) == (3, [])
    assert "2 cell(s)" in results.unchecked[0]


@pytest.mark.power
def test_spare_time_finds_what_a_quick_run_misses(project, run_for):
    project.kernels(KERNELS % "1 if x.size > 2**19 else -0.0")
    results, begun = run_for(9, ops=("floor",), dtypes=("float32",))
    assert [each[2] for each in begun] == ["quick", "standard"]
    assert (exit_status(results), results.cells[0].notes) == (1, ["profiles run: quick, standard"])


def test_after_the_deepest_profile_come_new_seeds():
    plans = timed._later_plans(Plan(profile="quick", seed=5, large=True))
    found = [(plan.profile, plan.seed, plan.large) for plan, _ in zip(plans, range(4), strict=False)]
    assert found == [("standard", 5, False), ("thorough", 5, False), ("thorough", 6, False), ("thorough", 7, False)]


def test_a_gate_calls_nothing_fixed_or_lost_that_it_did_not_reach(project, run_for):
    project.kernels(KERNELS % "1")
    chosen = {"dtypes": ("float32",)}
    cells = Runner(Plan(backends=("kernels.py",), profile="quick", **chosen), jobs=1).run(lambda *_: None).cells
    accept(cells, "known")
    project.kernels(KERNELS % "-0.0")
    results, _ = run_for(2, {cell.key: entry_of(cell) for cell in cells}, **chosen)
    assert (exit_status(results), results.changes) == (3, [])


@pytest.mark.slow
def test_a_deeper_profile_tries_the_full_size_failure_that_a_quick_one_left(project, run_for):
    project.kernels(KERNELS % "1 if x.size > 2**23 else -0.0")
    chosen = {"ops": ("floor",), "dtypes": ("float32",)}
    cells = Runner(Plan(backends=("kernels.py",), **chosen), jobs=1).run(lambda *_: None).cells
    accept(cells, "known")
    project.kernels(KERNELS % "-0.0")
    results, _ = run_for(3, {cell.key: entry_of(cell) for cell in cells}, **chosen)
    assert [change.kind for change in results.changes] == ["fixed"]
    assert not any("not tried" in note for note in results.cells[0].notes)


def test_a_time_that_ends_before_any_cell_is_named(project):
    assert "give it more minutes" in project("run", "--op", "add", "--minutes", "0.00001").text


@pytest.mark.parametrize("words", [("0",), ("nan",), ("1", "--baseline", "b", "--update-baseline", "--reason", "x")])
def test_bad_uses_are_refused(project, words):
    outcome = project("run", "--minutes", *words)
    assert (outcome.status, "minutes" in outcome.text) == (2, True)
