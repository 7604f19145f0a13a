"""The one stretched case that a standard cell gets unasked."""

import pytest
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.generator import CaseGenerator
from opconform.conformance.large.choosing import Chooser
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


def test_a_grid_that_ends_too_soon_fails_by_default_and_the_gate_sees_it_mended(project):
    project.kernels(ONE_GRID % 65_535)
    found = project(*RUN, "--baseline", "baseline.json", "--update-baseline", "--reason", "one grid")
    assert [(x["input_class"], x["severity"]) for x in found.failures] == [("full-size", "serious")]
    project.kernels(ONE_GRID % 2**31)
    mended = project(*RUN, "--baseline", "baseline.json")
    assert (mended.verdicts, mended.changes) == ({("negative", "int8"): "pass"}, {("negative", "fixed")})
    assert mended.results["cells"][0]["largest_array"] > 2**24


@pytest.mark.parametrize("op", ["add", "sum", "take", "scatter_add", "matmul", "softmax", "rms_norm", "attention"])
def test_it_is_just_past_the_size_and_stretches_nothing_that_is_summed(op):
    design = Chooser(CaseGenerator(builtin_specs()[op], DTYPES["bfloat16"], Kernel(op=op), "standard", 0)).model_sized()
    assert 2**24 < design.stretch.elements <= 2**26
    assert not design.is_combined
