"""Faults are caught, and unusual kernels pass, in runs that are told nothing but an op and a dtype."""

from pathlib import Path

import pytest
from corpus.registry import load
from corpus.running import check
from opconform.spec.loading.registry import builtin_specs
from project import Project

FAULTS, CORRECT, FUSED = load("faults"), load("correct"), load("fused")
SMALLEST_SHAPES = {
    "round_by_adding_a_half": [[1]],
    "add_with_a_16_bit_index": [[65537], [65537]],
    "negative_reading_fortran_as_c": [[2, 2]],
    "matmul_filling_one_triangle_of_a_gram_matrix": [[2, 1], [1, 2]],
    "scatter_add_losing_duplicates": [[1], [2], [2]],
    "multiply_flushing_only_when_threaded": [[50001], []],
}
ONLY_WHEN_LARGE = ("negative_storing_a_whole_vector_at_a_long_tail", "multiply_pooling_only_large_outputs")
"""Past the sizes of the quick profile."""
DEAR = ("tiled_attention", "fused_attention", "model_attention", "model_layers", "model_windows")
DEAR += ("further_attention", "further_layers", "further_windows", "further_quantized")
"""Families whose cells take ten seconds or more. They are left to the slow tests."""
UNCAUGHT = ("pad_in_time_scrambles_large_frames",)
"""It needs five axes, two of them past 200, and a padding that the spec does not list."""
CHEAP_AND_CORRECT = {name: kernel for name, kernel in CORRECT.items() if kernel.family not in DEAR}
ONE_FOR_EACH_CHECK = {x.check: name for name, x in FAULTS.items() if not x.is_compiler and name not in ONLY_WHEN_LARGE}
del ONE_FOR_EACH_CHECK["value"]  # SMALLEST_SHAPES has those.
REPRODUCED = (
    *SMALLEST_SHAPES,
    *ONE_FOR_EACH_CHECK.values(),
    # One for each shape rule and each way of calling that is not among those.
    "add_baking_in_the_first_scalar",
    "assign_sub_in_two_steps",
    "identity_without_a_store_mask",
    "sum_into_memory_that_was_never_cleared",
    "float8_without_subnormals",
    "where_by_arithmetic_when_long",
    "argmax_preferring_a_later_block",
    "matmul_losing_a_corner_of_k",
    "gather_with_the_wrong_stride_in_three_axes",
)
pytestmark = [pytest.mark.power, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
one_run = pytest.mark.xdist_group("faults")


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_standard_run_catches_the_fault(fault):
    assert check(fault, fault.dtypes[0], "standard").verdict == ("pass" if fault.name in UNCAUGHT else "fail")


def missed(names, profile):
    return [name for name in names if check(FAULTS[name], FAULTS[name].dtypes[0], profile).verdict != "fail"]


@pytest.mark.parametrize("name", [name for name in FAULTS if name.endswith("_when_short")])
def test_a_standard_run_catches_a_small_error_of_attention(name):
    assert check(FAULTS[name], "bfloat16", "standard").verdict == "fail"


def test_a_quick_run_catches_nine_in_ten_and_a_standard_run_the_rest():
    names = [name for name, fault in FAULTS.items() if fault.family not in DEAR]
    rest = missed(names, "quick")
    assert len(rest) <= len(names) / 10, rest
    assert missed(rest, "standard") == list(UNCAUGHT)


@pytest.mark.parametrize("kernel", CHEAP_AND_CORRECT.values(), ids=CHEAP_AND_CORRECT)
def test_an_unusual_kernel_passes_a_quick_run(kernel):
    outcome = check(kernel, kernel.dtypes[0], "quick")
    assert outcome.verdict == "pass", outcome


@pytest.mark.slow
@pytest.mark.parametrize("kernel", CORRECT.values(), ids=CORRECT)
def test_an_unusual_kernel_passes_in_each_dtype(kernel):
    """A formula's cells take several times as long, so they get the quick profile."""
    profile = "quick" if builtin_specs()[kernel.op].formula else "standard"
    outcomes = {dtype: check(kernel, dtype, profile) for dtype in kernel.dtypes}
    assert {outcome.verdict for outcome in outcomes.values()} == {"pass"}, outcomes


@pytest.mark.slow
@pytest.mark.parametrize("kernel", FUSED.values(), ids=FUSED)
def test_a_fused_kernel_passes_a_quick_run(kernel):
    outcome = check(kernel, kernel.dtypes[0], "quick")
    assert outcome.verdict == "pass", outcome


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("power"))


def run_faults(project, names, profile):
    project.kernels(
        f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parents[1] / "kernels")!r})
        from corpus.registry import kernel_file, load
        globals().update(kernel_file(load("faults")[name] for name in {names!r}))
        """
    )
    return project("run", "-b", "kernels.py", "--profile", profile, "-j1")


@pytest.fixture(scope="module")
def shrunk(project):
    return run_faults(project, REPRODUCED, "quick")


def assert_reproduced(project, outcome, name):
    # Statistics that were not updated are no part of what comes back, so a run reports their wrong values.
    reported = "value" if FAULTS[name].check == "not_updated" else FAULTS[name].check
    found = [f for f in outcome.failures if f["kernel"] == name and f["check"] == reported]
    assert found
    script = project.python("-I", outcome.out / found[0]["reproducer"])
    assert (script.returncode, "FAILS" in script.stderr) == (1, True), script.stderr


@pytest.mark.slow
@one_run
@pytest.mark.parametrize("name", dict.fromkeys(REPRODUCED))
def test_a_failure_is_reproduced(project, shrunk, name):
    assert_reproduced(project, shrunk, name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ONLY_WHEN_LARGE)
def test_a_failure_of_a_large_array_is_reproduced(tmp_path, name):
    project = Project(tmp_path)
    assert_reproduced(project, run_faults(project, (name,), "standard"), name)


@pytest.mark.slow
@one_run
@pytest.mark.parametrize("name", ["float8_without_subnormals", "argmax_preferring_a_later_block"])
def test_a_failure_is_replayed(project, shrunk, name):
    failure = next(f for f in shrunk.failures if f["kernel"] == name)
    assert project("replay", shrunk.out / failure["saved_case"]).status == 1


@pytest.mark.slow
@one_run
@pytest.mark.parametrize("name", SMALLEST_SHAPES)
def test_a_failure_shrinks_to_the_smallest_shape(shrunk, name):
    failure = next(f for f in shrunk.failures if f["kernel"] == name)
    assert [operand["shape"] for operand in failure["calls"][-1]["inputs"]] == SMALLEST_SHAPES[name]
