"""A sample of cells for each built-in backend. `nox -s gate` and `nox -s full` run the matrices."""

import threading

import numpy as np
import pytest
from opconform.backends.numba_cpu import scalars
from opconform.backends.numba_cpu.launch import Launcher
from opconform.spec.dtypes import DTYPES


@pytest.mark.parametrize(("backend", "dtype"), [("numpy", "float16"), ("numpy", "int64"), ("numba", "bfloat16")])
def test_every_op_passes_undeclared(project, backend, dtype):
    outcome = project("run", "-b", backend, "--dtype", dtype, "--profile", "quick", "-j", "1")
    cells = outcome.results["cells"]
    assert outcome.status == 0, outcome.text
    assert len(cells) >= 32
    assert all(c["verdict"] == "pass" and not c["declined"] and c["kernels"] == [{"name": c["op"]}] for c in cells)


def test_numba_kernels_come_from_the_disk_cache(project):
    arguments = ("run", "-b", "numba", "--op", "negative", "--dtype", "int8", "--profile", "quick")
    cache = project.folder / "cache"

    def compiled():
        assert project(*arguments, OPCONFORM_CACHE=str(cache)).status == 0
        return {path: path.stat().st_mtime_ns for path in cache.rglob("*.nbc")}

    first = compiled()
    assert first
    assert compiled() == first


def test_numba_threads_only_large_calls():
    launcher, before = Launcher(2), threading.active_count()
    launcher.elementwise("negative", [np.ones(100, np.float32)])
    assert threading.active_count() == before
    assert launcher.sum(np.ones(1 << 17, np.float32), None, False) == 1 << 17
    assert threading.active_count() > before


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_numba_converts_every_tie_of_a_16_bit_float(name):
    dtype = DTYPES[name].numpy
    sizes = np.arange(2**15, dtype=np.uint16).view(dtype).astype(np.float32)
    sizes = sizes[np.isfinite(sizes)]
    ties = sizes + np.diff(sizes, append=sizes[-1:]) / 2
    values = np.concatenate([sizes, ties, np.nextafter(ties, np.float32(0)), -np.nextafter(ties, np.float32(np.inf))])
    convert = getattr(scalars, f"to_{name}")
    assert [convert(value) for value in values] == values.astype(dtype).view(np.uint16).tolist()
