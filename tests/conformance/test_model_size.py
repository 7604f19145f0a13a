"""The two stretched cases that a standard cell gets unasked."""

import re

import pytest
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.generator import CaseGenerator
from opconform.conformance.large.choosing import Chooser
from opconform.conformance.plan import Plan
from opconform.conformance.results.model import Cell
from opconform.conformance.running.large import add_large_cases
from opconform.conformance.running.session import Session
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs

RUN = "run", "-b", "kernels.py", "--dtype", "int8"
ONE_GRID = """
    KERNELS = {"negative": {"contiguous": True}}
    def negative(x):
        y = np.zeros(x.size, x.dtype)
        y[: BLOCKS * 256] = -x.reshape(-1)[: BLOCKS * 256]
        return y.reshape(x.shape)
    BLOCKS = %d
    """


@pytest.mark.slow
def test_a_grid_that_ends_too_soon_fails_by_default_and_the_gate_sees_it_mended(project):
    project.kernels(ONE_GRID % 65_535)
    found = project(*RUN, "--baseline", "baseline.json", "--update-baseline", "--reason", "one grid")
    assert [(x["input_class"], x["severity"]) for x in found.failures] == [("full-size", "serious")]
    project.kernels(ONE_GRID % 2**31)
    mended = project(*RUN, "--baseline", "baseline.json")
    assert (mended.verdicts, mended.changes) == ({("negative", "int8"): "pass"}, {("negative", "fixed")})
    assert mended.results["cells"][0]["largest_array"] > 2**24
    assert "takes the standard profile" in str(
        project(*RUN, "--baseline", "baseline.json", "--profile", "quick").results
    )


def model_sized(op):
    generator = CaseGenerator(builtin_specs()[op], DTYPES["bfloat16"], Kernel(op=op), "standard", 0)
    return list(Chooser(generator).model_sized())


@pytest.mark.parametrize("op", ["add", "sum", "take", "scatter_add", "matmul", "softmax", "rms_norm", "attention"])
def test_one_has_whole_vectors_and_one_has_tails(op):
    whole, ragged = designs = model_sized(op)
    assert all(2**24 < each.stretch.elements <= 2**26 and not each.is_combined for each in designs)
    assert (whole.large.shapes[0][-1] % 8, ragged.large.shapes[0][-1] % 2) == (0, 1)
    assert op != "add" or ragged.stretch.elements % 2


def test_a_weights_gradient_sums_that_whole_batch():
    whole, _ = model_sized("rms_norm_backward")
    assert (whole.is_combined, whole.large.attrs["requires_grad"], whole.large.shapes[0][1]) == (True, None, 4096)


def model_sized_cell(project, op, **plan):
    """Without the cell's other cases."""
    plan = Plan(backends=(str(project.folder / "kernels.py"),), **plan)
    cell = Cell(backend=plan.backends[0], op=op, dtype="float32", mode="eager", verdict="pass")
    with Session(plan) as session:
        add_large_cases(session.client(cell.backend), session.specs[op], cell, plan, None)
    return cell


@pytest.mark.parametrize(
    "fault", ["e = np.exp(x)", "e[2**24 // x.shape[-1] :] = e[: len(x) - 2**24 // x.shape[-1]]"], ids=["scale", "place"]
)
def test_a_row_of_a_softmax_shows_its_scale_and_its_place(project, monkeypatch, fault):
    monkeypatch.setattr("opconform.conformance.large.bisection._BUDGET", 0)
    project.kernels(
        f"""
        KERNELS = {{"softmax": {{"attrs": {{"axis": -1}}, "mode": "eager"}}}}
        def softmax(x):
            e = np.exp(x - x.max(-1, keepdims=True))
            if x.size > 2**24: {fault}
            return e / e.sum(-1, keepdims=True)
        """
    )
    assert [each.severity for each in model_sized_cell(project, "softmax", exit_first=True).failures] == ["serious"]


def test_a_slow_path_for_that_size_is_left_out_and_is_no_hang(project, monkeypatch):
    monkeypatch.setattr("opconform.conformance.large.check.COMPILE_SECONDS", 0)
    monkeypatch.setattr("opconform.conformance.large.check._HANG", 0)
    monkeypatch.setattr("opconform.conformance.large.check._LONGEST_UNASKED", 100)
    project.kernels("import time\ndef negative(x): time.sleep(99 * (x.size > 2**24)); return -x")
    cell = model_sized_cell(project, "negative", timeout=0.3)
    assert cell.verdict == "pass"
    assert re.search("left out for time.* still running", cell.notes[0])
