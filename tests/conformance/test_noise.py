"""The noise test, as a user meets it."""

import json

import ml_dtypes
import numpy as np
import pytest
from cells import checked_cell
from opconform.oracle.errors.wording import place_in_words
from opconform.oracle.evaluation import Evaluation
from opconform.oracle.results import ONLY_RESULT
from opconform.oracle.verdict import verdict
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations

BF16 = ml_dtypes.bfloat16
RUN = ("run", "-b", "kernels.py", "--dtype", "bfloat16", "--profile", "quick", "-j1")
NORM = """
    import ml_dtypes

    def rms_norm(x, weight, eps):
        wide = x.astype(np.float32)
        normal = wide / np.sqrt((wide * wide).sum(-1, keepdims=True) / np.float32(x.shape[-1]) + np.float32(eps))
        y = {normal} * weight.astype(np.float32)
        return {result}.astype(x.dtype)

    def truncated(y):
        cut = (np.ascontiguousarray(y).view(np.uint32) & np.uint32(0xFFFF0000)).view(np.float32)
        return np.where(np.isfinite(y), cut, y) if y.shape[-1] >= 64 else y

    KERNELS = {{"rms_norm": {{"dims": {{"n": {{"max": 1024}}, "...": {{"max": 64}}}}, **{declared}}}}}
"""
LLAMA = "normal.astype(x.dtype).astype(np.float32)"


def norm(normal="normal", result="y", **declared):
    return NORM.format(normal=normal, result=result, declared=declared)


def heard(op, inputs, got, dtype="bfloat16", allows=(), **attrs):
    spec = builtin_specs()[op]
    relaxations = Relaxations(frozenset(allows), mode="fused")
    inputs = [x.astype(dtype) for x in inputs]
    evaluation = Evaluation(spec, DTYPES[dtype], inputs, spec.defaults | attrs, relaxations, tests_noise=True)
    return verdict(evaluation, {ONLY_RESULT: got.astype(dtype)})


@pytest.fixture(scope="module")
def heads():
    return np.random.default_rng(0).standard_normal((3, 2, 128, 64)).astype(BF16).astype(float)


def attention(q, k, v, scale=1):
    p = np.exp(q @ k.mT / 8 * scale)
    return p / p.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (np.s_[:], "throughout"),
        (np.s_[1], "in axis 0 at 1 ("),
        (np.s_[:, 112:], "in rows 112 to 127 ("),
        (np.s_[..., 5], "in column 5 ("),
        (np.s_[:, 32:48, 16:32], "in rows 32 to 47, columns 16 to 31 ("),
    ],
)
def test_a_failure_says_where(heads, part, words):
    got = attention(*heads)
    got[part] += 0.006 * np.random.default_rng(1).choice((-1, 1), got.shape)[part]
    (miss,) = heard("attention", heads, got).misses
    assert miss.kind.check == "noise"
    assert words in miss.message
    assert "not a bias" in miss.message


def test_a_scale_may_be_off_by_its_rounding_and_no_more(heads):
    assert heard("attention", heads, attention(*heads, scale=1 + 2**-9)).conforms
    (miss,) = heard("attention", heads, attention(*heads, scale=0.98)).misses
    assert "too small" in miss.message


def test_a_result_that_is_rounded_once_has_the_expected_error(heads):
    x, y = heads[0, 0], heads[1, 0].T
    ((mean_square, count),) = heard("matmul", [x, y], x @ y).noise
    assert (count, round(mean_square, 1)) == (128 * 128, 1)


def test_tf32_must_be_declared():
    x, y = np.random.default_rng(0).standard_normal((2, 64, 4096)).astype(np.float32)
    got = x.astype(np.float16).astype(float) @ y.T.astype(np.float16).astype(float)
    assert [miss.kind.check for miss in heard("matmul", [x, y.T], got, "float32").misses] == ["noise"]
    assert heard("matmul", [x, y.T], got, "float32", ["tf32"]).conforms


def test_a_sum_may_add_its_terms_in_the_worst_order():
    x = np.random.default_rng(0).standard_normal((256, 4096)).astype(np.float32)
    assert heard("sum", [x], np.cumsum(np.sort(x), -1)[:, -1], "float32", axis=-1).conforms


def test_a_running_sum_that_the_formula_writes_may_drift():
    spec, (x, y) = builtin_specs()["while_loop"], np.random.default_rng(0).uniform(0.25, 0.5, (2, 512)).astype(BF16)
    inputs, relaxations = [x, y, np.array(23, np.int32)], Relaxations(mode="fused")
    evaluation = Evaluation(spec, DTYPES["bfloat16"], inputs, {"variant": "writing"}, relaxations, tests_noise=True)
    got = {ONLY_RESULT: np.array(23), (0, "x afterwards", ""): sum([y] * 23, x)}
    found = verdict(evaluation, got)
    assert found.conforms
    assert 0.04 < found.noise[0][0] < 1


def test_scattered_places_are_counted():
    where = np.zeros((4, 100), bool)
    where[:, 3:60:4] = True
    assert place_in_words(where, np.ones_like(where)) == "in columns 3 to 59 (15 of them)"


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_errors_that_do_not_recur_on_fresh_data_are_not_reported(project):
    """The kernel is noisy on the first random data that it meets, or on all."""
    code = """
calls = []
def kernel(x, axis, keepdims):
    wide = x.astype(np.float64)
    y = wide.sum(axis, keepdims=keepdims)
    is_random = x.size >= 2**14 and np.unique(wide).size > x.size / 2 and abs(np.std(wide) - 1.5) < 0.05
    if is_random and abs(np.mean(wide)) < 0.05 and y.size >= 32 and x.size >= 256 * y.size and len(calls) < {most}:
        calls.append(1)
        count = x.size / y.size
        y = y + 2.0**-23 * count**1.5 * np.resize([1, -1], y.shape)
    return y.astype(x.dtype)
"""
    kernels = (code.format(most=most) for most in (0, 1, 10**9))
    never, once, always = (checked_cell(project, "sum", "float32", each, "standard") for each in kernels)
    assert once.noise > never.noise
    assert once.verdict == "pass"
    assert [failure.check for failure in always.failures] == ["noise"]


@pytest.mark.slow
def test_a_noise_failure_is_shrunk_reproduced_replayed_and_known(project):
    project.kernels(norm(result="truncated(y)"))
    outcome = project(*RUN, "--baseline", "base.json", "--update-baseline", "--reason", "truncates")
    (failure,) = (each for each in outcome.failures if each["check"] == "noise")
    assert "it is a bias" in failure["message"]
    assert "too small" in failure["message"]
    assert 64 <= np.prod(failure["calls"][-1]["inputs"][0]["shape"]) <= 512
    script, saved = outcome.out / failure["reproducer"], outcome.out / failure["saved_case"]
    assert (project.python(script).returncode, project("replay", saved).status) == (1, 1)
    project.kernels(norm())
    assert (project.python(script).returncode, project("replay", saved).status) == (0, 0)
    assert project(*RUN, "--baseline", "base.json").changes == {("rms_norm", "fixed")}


def test_a_passing_cell_shows_its_figure_and_the_gate_sees_it_grow(project):
    project.kernels(norm())
    first = project(*RUN, "--baseline", "base.json", "--update-baseline", "--reason", "first")
    (cell,) = first.results["cells"]
    assert f"errors up to {cell['noise']:.2f} times" in first.text
    assert json.loads((project.folder / "base.json").read_text())["baseline"][0]["noise"] == cell["noise"]
    project.kernels(norm(LLAMA))
    second = project(*RUN, "--baseline", "base.json")
    assert second.status == 0
    assert any("times the expected rounding error, was" in change["detail"] for change in second.results["changes"])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_kernel_is_held_to_the_precision_that_it_declares(project):
    def verdict_of(normal):
        code = norm(normal).replace("\n    ", "\n") + "\nkernel = rms_norm\ndel rms_norm"
        return checked_cell(project, "rms_norm", "bfloat16", code, intermediates="float32").verdict

    assert (verdict_of("normal"), verdict_of(LLAMA)) == ("pass", "fail")


def test_a_run_of_many_ops_names_its_noisiest_cell(project):
    outcome = project(
        "run", "--op", "sum,mean,abs,sign,floor", "--dtype", "f16", "--mode", "eager", "--profile", "quick"
    )
    noisiest = max(outcome.results["cells"], key=lambda cell: cell.get("noise") or 0)
    assert f"{noisiest['noise']:.2f} times those expected of rounding, in {noisiest['op']} float16" in outcome.text
