"""The noise test, as a user meets it."""

import json

import ml_dtypes
import numpy as np
import pytest
from cells import checked_cell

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


@pytest.mark.slow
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
@pytest.mark.slow
def test_a_kernel_is_held_to_the_precision_that_it_declares(project):
    def verdict_of(normal):
        code = norm(normal).replace("\n    ", "\n") + "\nkernel = rms_norm\ndel rms_norm"
        return checked_cell(project, "rms_norm", "bfloat16", code, intermediates="float32").verdict

    assert (verdict_of("normal"), verdict_of(LLAMA)) == ("pass", "fail")


@pytest.mark.slow
def test_a_run_of_many_ops_names_its_noisiest_cell(project):
    outcome = project(
        "run", "--op", "sum,mean,abs,sign,floor", "--dtype", "f16", "--mode", "eager", "--profile", "quick"
    )
    noisiest = max(outcome.results["cells"], key=lambda cell: cell.get("noise") or 0)
    assert f"{noisiest['noise']:.2f} times those expected of rounding, in {noisiest['op']} float16" in outcome.text
