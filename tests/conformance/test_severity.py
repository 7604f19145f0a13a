"""What makes a failure serious, and what reports and the exit status make of that."""

import re
from xml.etree import ElementTree

import ml_dtypes
import numpy as np
import pytest
from opconform.conformance.results.model import read_results
from opconform.oracle.advice import with_approximations_slight
from opconform.oracle.arguments import evaluation_of
from opconform.oracle.classes import made_ordinary
from opconform.oracle.comparison import compare, error_in_words
from opconform.oracle.severity import Scale, has_edge, is_edge, of_elements, scale_of
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations
from opconform.spec.severities import SEVERITIES
from project import Project

pytestmark = pytest.mark.xdist_group("severity")

KERNELS = """
def add(x, y):  # Two ops share a loop that drops its tail.
    return _without_tail(np.add(x, y))

def subtract(x, y):
    return _without_tail(np.subtract(x, y))

def _without_tail(result):
    result = np.array(result, order="C")
    if result.size > 1024 and result.size % 256:
        result.reshape(-1)[-1] = 7
    return result

def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(x / 2)

def negative(x):
    return np.array(0 - x)

def floor(x):
    if np.isnan(x).any():
        raise ValueError("a NaN")
    return np.floor(x)

def ceil(x):  # It is first seen in calls that hold a NaN too.
    if x.size > 1000:
        raise ValueError("too many")
    return np.ceil(x)

def expm1(x):  # Its first wrong results are tiny ones, of the same kind as the one that matters.
    return np.where((2 < x) & (x < 2.5), x, np.exp(x.astype(float)).astype(x.dtype) - 1)
"""


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mixed"))
    project.kernels(KERNELS)
    return project, project.check("-j", "1")


def severity(got, right, dtype="float32", limit=0.5, scale=1.0, at_edge=False):
    kind = DTYPES[dtype]
    got, right = (np.array([x]).astype(kind.numpy) for x in (got, right))
    step = float(np.abs(np.spacing(right))[0]) if kind.is_inexact else 1
    ulps = np.abs(got.astype(float) - right.astype(float)) / step
    return SEVERITIES[of_elements(got, right, ulps, np.array([limit]), Scale(scale), at_edge)[0]]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ((1.001, 1), "serious"),
        ((np.nan, 1), "serious"),
        ((np.nan, 1e-44), "serious"),
        ((2e21, 5e21), "serious"),
        ((1 + 4e-7, 1), "slight"),
        ((0, 2e-8), "slight"),
        ((0.5, 0.501, "float32", 0.5, 1e4), "slight"),
        ((1e-5, 2e-5, "float16", 0.5, 1e-4), "edge"),
        ((1e-4, 2e-4, "float16", 0.5, 1e-3), "serious"),
        ((1.1, 1, "bfloat16"), "serious"),
        ((1.02, 1, "bfloat16"), "slight"),
        ((2, 1, "float16", 600), "serious"),
        ((np.inf, 3e38), "edge"),
        ((0, np.nan), "edge"),
        ((0, 1e-40), "edge"),
        ((-0.0, 0.0), "edge"),
        ((7, 1, "float32", 0.5, 1, True), "edge"),
        ((4, 5, "int32"), "serious"),
        ((2**53, 2**53 + 1, "int64"), "edge"),
    ],
)
def test_an_element_is_ranked_by_its_error_and_its_true_value(arguments, expected):
    with np.errstate(all="ignore"):
        assert severity(*arguments) == expected


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("pow", [[2], [40]], "edge"),
        ("pow", [[2], [20]], "serious"),
        ("prod", [[[70000, 70000]]], "edge"),
        ("prod", [[[7, 7]]], "serious"),
        ("argmax", [[[7, 8]]], "serious"),
        ("matmul", [[[70000]], [[70000]]], "edge"),
        ("scatter_mul", [[70000], [0], [70000]], "edge"),
    ],
)
def test_an_integer_that_wraps_is_at_the_end_of_the_range(op, inputs, expected):
    (result,) = evaluation_of(builtin_specs()[op], list(map(np.int32, inputs)), {}, Relaxations()).results
    (miss,) = compare(result, np.full(result.shape, 5, result.dtypes[-1].numpy)).misses
    assert miss.kind.severity == expected


def test_other_results_give_the_scale_only_where_there_are_enough():
    assert [scale_of(np.float32([0.25] * n + [np.inf])).results for n in (2, 40)] == [1, 0.25]


def worst(op, inputs, got, **attrs):
    (result,) = evaluation_of(builtin_specs()[op], inputs, attrs, Relaxations(mode="fused")).results
    return min((miss.kind.severity for miss in compare(result, got).misses), key=SEVERITIES.index)


@pytest.mark.parametrize(("gap", "expected"), [(6, "serious"), (14, "slight")])
@pytest.mark.parametrize("axis", [0, 1])
def test_tiny_errors_are_serious_if_they_add_up(gap, expected, axis):
    x, pruned = (np.zeros((40, 900), ml_dtypes.bfloat16) for _ in range(2))
    x[:, 0], x[1:, 1:] = gap, -60
    pruned[:] = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum(1, keepdims=True)
    pruned[0, 1:] = 0
    x, pruned = (np.ascontiguousarray(each if axis else each.T) for each in (x, pruned))
    assert worst("softmax", [x], pruned, axis=axis) == expected


def test_an_operand_that_multiplies_a_tiny_error_does_not_make_it_serious():
    assert worst("swiglu", [np.float32([-20]), np.float32([4e5])], np.float32([0])) == "slight"
    assert worst("swiglu", [np.float32([-9]), np.float32([4e5])], np.float32([0])) == "serious"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "complex64", "int8", "uint64", "float8_e5m2"])
def test_every_value_can_be_made_ordinary_and_ordinary_ones_stay(dtype):
    kind = DTYPES[dtype].numpy
    values = np.random.default_rng(0).integers(0, 256, 4096, np.uint8).view(kind)
    with np.errstate(all="ignore"):
        assert has_edge([values]) and not has_edge([made_ordinary(values, is_edge)])
        assert made_ordinary(np.array([0, 1, 3], kind), is_edge).tolist() == [0, 1, 3]


@pytest.mark.parametrize(
    ("got", "right", "ulps", "words"),
    [
        (1.0000004, 1, 3, "off by 3 ULP"),
        (1.005, 1, 42e3, "relative error 0.005"),
        (0, 2e-8, 1e7, "off by 100%"),
        (1e-3, 1e-45, 7e41, "off by 0.001"),
    ],
)
def test_a_count_of_ulp_is_given_only_where_it_means_something(got, right, ulps, words):
    assert error_in_words(np.float32([got]), np.float32([right]), ulps) == words
    assert error_in_words(*(np.array([x], ml_dtypes.bfloat16) for x in (1.5, 1)), 64) == "off by 50%"


def test_each_cell_is_ranked_by_what_really_causes_its_failure(mixed):
    cells = mixed[1].results["cells"]
    assert {cell["op"]: cell["severity"] for cell in cells} == {
        "add": "serious",
        "subtract": "serious",
        "ceil": "serious",
        "expm1": "serious",
        "sigmoid": "slight",
        "negative": "edge",
        "floor": "edge",
    }


@pytest.mark.power
def test_an_approximation_stays_slight_where_cancellation_magnifies_it(project):
    project.kernels(
        """
        def fused_sqrt_chain(x, y):
            root = np.sqrt(x)
            return -(y + np.where((root > 2) & (root < 1e9), np.nextafter(root, np.float32(0)), root))
        KERNELS = {"fused_sqrt_chain": {"mode": "eager"}}
        """
    )
    outcome = project.check("-x", "--fail-on", "serious")
    assert max(each.get("ulps", 0) for each in outcome.failures) > 1000
    assert outcome.status == 0 and "serious" not in {each["severity"] for each in outcome.failures}


@pytest.mark.parametrize(("error", "expected"), [(2e-3, "slight"), (0.3, "serious")])
def test_each_call_is_ranked_by_whether_an_approximation_explains_it(error, expected):
    x = np.float32([3e4])
    evaluation = evaluation_of(builtin_specs()["sin"], [x], {}, Relaxations())
    (result,) = evaluation.results
    got = {result.slot: np.sin(x) + np.float32(error)}
    misses = compare(result, got[result.slot]).misses
    assert [miss.kind.severity for miss in misses] == ["serious"]
    assert [miss.kind.severity for miss in with_approximations_slight(misses, evaluation, got, None)] == [expected]


def test_reports_lead_with_the_serious_ones_and_show_a_cause_once(mixed):
    outcome = mixed[1]
    headings = re.findall(r"^(serious|slight|edge): (\w+) float32", outcome.text, re.MULTILINE)
    assert [severity for severity, _ in headings] == ["serious"] * 3 + ["slight"] + ["edge"] * 2
    assert re.search(r"\n  got 7\.0, right is .*\n(  .*\n)*  also in (add|subtract)\n(  .*\n)*  next: ", outcome.text)
    assert re.search(r"\nedge: negative .* got 0\.0, right is -0\.0.*; next: .*any_zero_sign\n", outcome.text)
    assert re.search(r"\nFor the first: python \S+sigmoid-float32-value-\w+\.py\n", outcome.text)
    assert re.search(r"sigmoid +slight\n", outcome.text) and not re.search("gross|special", outcome.text)
    summary = (outcome.out / "summary.md").read_text()
    assert re.findall(r"^(?:- )?\*\*(\w+)\*\*: `", summary, re.MULTILINE) == [severity for severity, _ in headings]
    errors = ElementTree.parse(outcome.out / "junit.xml").iterfind(".//failure")
    found = [(x.get("message").split(": ")[1], x.text.splitlines()[-1].split(":")[0]) for x in errors]
    assert found == [(severity, "  next") for severity in ["serious"] * 4 + ["slight"] + ["edge"] * 2]


def test_fail_on_sets_the_exit_status_and_the_junit_outcome(mixed):
    project = mixed[0]
    assert project.check("--op", "negative", "--out", "all").status == 1
    assert project.check("--op", "sigmoid", "--fail-on", "slight", "--out", "slight").status == 1
    project.write("pyproject.toml", '[tool.opconform]\nfail-on = "serious"\n')
    outcome = project.check("--op", "negative,sigmoid", "-x", "-j", "1", "--out", "mild")
    assert (outcome.status, set(outcome.verdicts.values())) == (0, {"fail"})
    assert ElementTree.parse(outcome.out / "junit.xml").getroot().get("skipped") == "2"
    assert project("report", "opconform-out", "--out", "again").status == 1


@pytest.mark.power
def test_a_gate_lets_a_new_mild_failure_pass_but_no_loss(project):
    project.kernels("def negative(x): return -x\ndef abs(x): return np.abs(x)")
    gate = "--baseline", "baseline.json", "-j", "1"
    assert project.check(*gate, "--update-baseline", "--reason", "new").status == 0
    project.kernels("def negative(x): return np.array(0 - x)")
    outcome = project.check(*gate, "--fail-on", "serious", "--op", "negative")
    assert (outcome.status, outcome.changes) == (0, {("negative", "broken")})
    assert project.check(*gate, "--fail-on", "serious").status == 1


@pytest.mark.power
def test_a_known_slight_failure_does_not_excuse_a_serious_one_of_its_kind(project):
    kernel = "def expm1(x): return np.where((2 < x) & (x < %s), x, np.exp(x.astype(float)).astype(x.dtype) - 1)"
    gate = "--baseline", "baseline.json", "--fail-on", "serious"
    project.kernels(kernel % 2)
    assert project.check(*gate, "--update-baseline", "--reason", "tiny").status == 0
    assert project.check(*gate).status == 0
    project.kernels(kernel % 2.5)
    assert project.check(*gate).status == 1


@pytest.mark.power
def test_cell_tests_expect_the_mild_ones_to_fail(mixed):
    project = mixed[0]
    project.write(
        "test_it.py",
        """
        from opconform.conformance import cell_tests
        test_it = cell_tests("kernels.py", ops=["negative", "ceil"], dtypes="f32", profile="quick", fail_on="serious")
        """,
    )
    assert "1 failed, 1 xfailed" in project.python("-m", "pytest", "-q", "test_it.py").stdout


def test_a_file_of_format_1_gets_severities(request):
    cells = read_results(request.config.rootpath / "tests/format1/results.json").cells
    assert [cell.severity in SEVERITIES for cell in cells] == [bool(cell.failures) for cell in cells]
    assert any(cell.failures for cell in cells)
