"""A known failure hides no new bug, and a looser contract does not pass the gate."""

import json
import shutil
from pathlib import Path

import pytest
from opconform.conformance.results.contracts import contract_of, loosenings
from opconform.conformance.results.model import Cell, FailingCases
from opconform.conformance.results.regression import regressions
from opconform.spec.loading.registry import load_specs
from project import QUICK

GATE = ("--baseline", "known.json")
ACCEPT = (*GATE, "--update-baseline", "--reason", "known")
RAISES = "def add(x, y):\n    if {}: raise ValueError\n    return x + y"


def broken(outcome):
    return " ".join(change["detail"] for change in outcome.results["changes"] if change["kind"] == "broken")


def test_a_new_bug_of_a_known_kind_is_red_on_the_same_cases_and_on_others(project):
    project.kernels(RAISES.format("x.ndim > 4"))
    project.check(*ACCEPT)
    assert project.check(*GATE).status == 0
    assert not any("cases fail" in broken(project.check(*GATE, "--seed", seed)) for seed in (1, 2))
    project.kernels(RAISES.format("x.ndim > 4 or (x.ndim and y.ndim and x.size and y.size)"))
    other = project.check(*GATE, "--seed", 1)
    assert (other.status, "cases fail, was" in broken(other)) == (1, True)
    project.kernels(RAISES.format("x.ndim > 4 or (x.shape, y.shape) == ((2, 1), (2,))"))
    same = project.check(*GATE)
    (new,) = (failure for failure in same.failures if not failure.get("known"))
    assert (same.status, "that passed now fail" in broken(same), new["calls"][0]["inputs"][0]["shape"]) == (
        1,
        True,
        [2, 1],
    )
    assert project.python(same.out / new["reproducer"]).returncode == 1
    assert (project.check(*ACCEPT[:-1], "columns").status, project.check(*GATE).status) == (0, 0)
    assert '"known": "known; columns"' in (project.folder / "known.json").read_text()


def test_one_case_that_now_fails_is_red_even_where_fewer_fail_in_all(project):
    project.kernels(RAISES.format("x.ndim > 2 and x.size and y.size and y.ndim"))
    before = project.check(*ACCEPT).results["cells"][0]["failed_cases"]
    shutil.copytree(project.folder / "opconform-out", project.folder / "before")
    project.kernels(RAISES.format("(x.shape, y.shape) == ((2, 1), (2,))"))
    outcome = project.check(*GATE)
    assert (outcome.status, outcome.results["cells"][0]["failed_cases"] < before) == (1, True)
    assert "that passed now fail" in broken(project("report", outcome.out, "--against", "before", "--out", "compared"))


TANH = """
def tanh(x):
    e = np.exp(2 * x)
    return np.asarray((e - 1) / (e + 1) * np.where({}, np.float32(-1), np.float32(1)))
"""


@pytest.mark.parametrize("where", ["x < -3", "(x < -1e-6) & (x > -1e-3)"])
@pytest.mark.slow
def test_a_wrong_sign_is_red_beside_a_known_inaccuracy(project, where):
    project.kernels(TANH.format(False))
    assert (project.check(*ACCEPT).status, project.check(*GATE).status) == (0, 0)
    project.kernels(TANH.format(where))
    assert project.check(*GATE).status == 1


@pytest.mark.parametrize(
    ("wrong", "is_red"),
    [([900, 100], False), ([1000], False), ([10, 100], False), ([800, 200], True), ([900, 100, 1], True)],
)
def test_errors_that_grow_in_the_same_cases_are_red_and_those_that_shrink_are_not(wrong, is_red):
    old, new = (
        FailingCases(kernel="f", profile="quick", digest="d", cases=9, failed=1, which="eJxjBAAAAgAC", wrong=each)
        for each in ([900, 100], wrong)
    )
    assert bool(list(regressions(old, new, is_race=False))) == is_red


ARGMAX = """
KERNELS = {{"argmax": {{"attrs": {{"axis": -1}}}}}}
def argmax(x):
    x = np.where(np.isnan(x), -np.inf, x) if {0} else x
    return np.argmax(x[..., :-1] if {1} and x.shape[-1] > 16 else x, -1)
"""


SUM_WITHOUT_ITS_LAST_TERM = """
def sum(x, axis):
    return np.sum(x[:-1] if x.ndim == 1 and len(x) > 16 else x, axis, np.float64).astype(x.dtype)
"""


def test_a_failure_is_classed_by_the_input_that_causes_it(project):
    project.kernels(ARGMAX.format(True, False))
    assert {failure["input_class"] for failure in project.check(*ACCEPT).failures} == {"nan"}
    project.kernels(ARGMAX.format(True, True))
    assert "on ordinary input" in broken(project.check(*GATE))
    project.kernels(SUM_WITHOUT_ITS_LAST_TERM)
    assert "ordinary" in {failure["input_class"] for failure in project.check().failures}


def as_format_1(path):
    """Without what a baseline has recorded since, and with the classes of that time."""
    entries = json.loads(path.read_text())["baseline"]
    for entry in entries:
        del entry["contract"], entry["failing"]
        for failure in entry["failures"]:
            failure["input_class"] = "ordinary"
    path.write_text(json.dumps({"format": 1, "baseline": entries}))


def test_a_baseline_of_format_1_still_gates(project):
    project.kernels(ARGMAX.format(True, False))
    project.check(*ACCEPT)
    as_format_1(project.folder / "known.json")
    outcome = project.check(*GATE)
    assert (outcome.status, outcome.changes, "for a stricter gate" in outcome.text) == (0, set(), True)
    project.kernels(ARGMAX.format(True, True))
    assert "cases fail, was" in broken(project.check(*GATE))
    shutil.copytree(Path(__file__).parents[1] / "format1", project.folder, dirs_exist_ok=True)
    assert project.check("--baseline", "baseline.json").status == 0


def test_a_looser_spec_is_narrowed_and_shown_for_its_own_run_alone(project):
    project.kernels("def exp(x): return np.exp(x.astype('f8')).astype(x.dtype)")
    strict = project.check(*ACCEPT, "--out", "strict")
    project.write("loose.yaml", "{op: exp, like: exp, accuracy: {kind: ulp, ulp: 100000}}")
    loose = project.check(*GATE, "--spec", "loose.yaml", "--out", "loose")
    assert (loose.status, loose.changes, "limit in ULP to 100000, from 3" in loose.text) == (
        1,
        {("exp", "narrowed")},
        True,
    )
    both = project("report", strict.out, loose.out).results
    assert "Within 3 ULP" in both["ops"]["exp"]["contract"]["float32"]
    assert ["Within 100000 ULP" in str(cell["contract"]) for cell in both["cells"]] == [False, True]
    assert project.check(*ACCEPT, "--spec", "loose.yaml").status == 0
    assert (project.check(*GATE, "--spec", "loose.yaml").status, project.check(*GATE).status) == (0, 0)


ULP = """
{op: f, signature: {inputs: [x], attrs: {a: {default: 1, values: [2]}}}, dtypes: [float], reference: 'ref.py:f',
 monotonic: true, accuracy: {kind: ulp, ulp: 4}}
"""
REFERENCE = "from numpy import exp, log\nSCALE = 2\ndef other(x): return log(x)\ndef f(x, a): return exp(x) * SCALE\n"
FORMULA = """
{op: g, operands: {x: [..., n]}, dtypes: [float], accuracy: {intermediates: float64}, formula: 'sum(f(x), axis=-1)'}
"""


@pytest.mark.parametrize(
    ("old", "new", "is_looser"),
    [
        ("ulp: 4", "ulp: 5", True),
        ("ulp: 4", "ulp: 3", False),
        ("kind: ulp, ulp: 4", "kind: correctly_rounded", False),
        ("kind: ulp,", "kind: conditioned, input_ulp: 1,", True),
        ("ulp: 4", "ulp: 4, extra: {always: '1e-3 / unit'}", True),
        ("ulp: 4", "ulp: 4, wider: {fused: 9}", True),
        ("ulp: 4", "ulp: 4, wider: {approx_math: 9}", False),
        ("monotonic: true", "monotonic: true, domain: {float: x > 0}", True),
        ("monotonic: true", "monotonic: true, summary: words", False),
        ("values: [2]", "values: []", True),
        ("values: [2]", "values: [2, 3]", False),
        ("SCALE = 2", "SCALE = 3", True),
        ("SCALE = 2", "SCALE = 2  # a comment", False),
        ("return log(x)", "return x", False),
        ("intermediates: float64", "intermediates: float32", True),
        ("sum(f(x)", "sum(f(x) + 1", True),
        ("sum(f(x)", "sum( f( x )", False),
        ("[..., n]", "[n]", True),
        ("{op: g,", "{op: g, effort: 0.1,", True),
    ],
)
def test_which_changes_of_a_spec_are_looser(project, old, new, is_looser):
    cell, contracts = Cell(backend="", op="g", dtype="float32", mode="fused", verdict="pass"), []
    for change in ((old, old), (old, new)):
        for name, text in (("f.yaml", ULP), ("ref.py", REFERENCE), ("g.yaml", FORMULA)):
            project.write(name, text.replace(*change))
        contracts.append(contract_of(cell, load_specs([project.folder])["g"], {}, {}))
    earlier, cell.contract = contracts
    assert bool(list(loosenings(earlier, cell))) == is_looser


def test_other_settings_are_narrowed(project):
    project.kernels("SETTINGS = {'block': 128, 'warps': 4}\nnegative = np.negative")
    project.check(*ACCEPT, "--set", "block=256")
    for settings, status in (
        ("block=256", 0),
        ("block=256 warps=4", 0),
        ("block=64", 1),
        ("", 1),
        ("block=256 warps=8", 1),
    ):
        outcome = project.check(*GATE, *(f"--set={each}" for each in settings.split()))
        assert (outcome.status, outcome.changes) == (status, {("negative", "narrowed")} if status else set()), settings


@pytest.mark.parametrize("change", ["np.argmin(x, axis).astype('i4')", "None"])
@pytest.mark.slow
def test_a_known_wrong_dtype_hides_no_other_bug(project, change):
    project.kernels("def argmax(x, axis): return np.argmax(x, axis).astype('i4')")
    assert (project.check(*ACCEPT).status, project.check(*GATE).status) == (0, 0)
    project.kernels(f"def argmax(x, axis): return {change}")
    assert "new kind of failure" in broken(project.check(*GATE))


def test_a_gate_misses_neither_a_kernel_nor_a_backend_that_it_knew(project):
    project.kernels("negative = fast = np.negative\nKERNELS = {'fast': {'op': 'negative'}}")
    project.check(*ACCEPT)
    (project.folder / "known.json").chmod(0o600)
    project.check(*ACCEPT)
    assert (project.folder / "known.json").stat().st_mode & 0o777 == 0o600
    project.kernels("negative = np.negative")
    assert project.check(*GATE).changes == {("negative", "lost")}
    outcome = project("run", "-b", "kernels", *QUICK, *GATE)
    assert (outcome.status, "known.json has no entries for kernels," in outcome.text) == (3, True)
    assert project("report", outcome.out, "--out", "again").status == 3
