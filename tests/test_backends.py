"""A sample of cells for each built-in backend. `nox -s gate` and `nox -s full` run the matrices."""

import pytest


@pytest.mark.parametrize(("backend", "dtype"), [("numpy", "float16"), ("numpy", "int64"), ("numba", "bfloat16")])
def test_every_op_passes_undeclared(project, backend, dtype):
    outcome = project("run", "-b", backend, "--dtype", dtype, "--profile", "quick", "-j", "1")
    cells = outcome.results["cells"]
    assert outcome.status == 0, outcome.text
    assert len(cells) >= 32
    assert all(c["verdict"] == "pass" and not c["declined"] and c["kernels"] == [{"name": c["op"]}] for c in cells)
