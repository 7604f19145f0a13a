"""A cache that cannot be written makes a compiling backend unavailable, and is never the fault of a kernel."""

import errno
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest
from opconform.backends.cuda.cache import HEADERS, Cache
from opconform.spec.errors import BackendUnavailable
from project import QUICK

ONE_CELL = ("--op", "add", "--mode", "eager", *QUICK)
FULL = os.strerror(errno.ENOSPC)
FULL_DISK = Mock(side_effect=OSError(errno.ENOSPC, FULL))


@pytest.fixture
def unwritable(project):
    """Under a file, since permissions do not stop root."""
    return str(project.write("file", "") / "cache")


@pytest.mark.parametrize(
    "backend", ["numba", *(pytest.param(name, marks=pytest.mark.cuda) for name in ("cuda-host", "stand_in_gpu.py"))]
)
def test_a_compiling_backend_is_unavailable(project, unwritable, backend):
    # The stand-in builds its own fibers as it is imported, so only `cupy` itself must meet the bad folder.
    stand_in = (Path(__file__).parents[1] / "kernels/stand_in_gpu.py").read_text()
    project.write("stand_in_gpu.py", f"{stand_in}\nos.environ['OPCONFORM_CACHE'] = {unwritable!r}\n")
    environment = {} if backend == "stand_in_gpu.py" else {"OPCONFORM_CACHE": unwritable}
    outcome = project("run", "-b", backend, *ONE_CELL, **environment)
    (cell,) = outcome.results["cells"]
    assert (outcome.status, cell["verdict"]) == (3, "unavailable")
    assert f"cannot keep compiled code in {unwritable}" in cell["reason"] and "OPCONFORM_CACHE" in cell["reason"]


@pytest.mark.slow
def test_finding_and_shrinking_need_no_cache(project, unwritable, monkeypatch):
    monkeypatch.delenv("HYPOTHESIS_STORAGE_DIRECTORY", raising=False)
    project.kernels("def add(x, y): return x + y + (np.size(x) > 3)")
    outcome = project("run", "-b", "numpy", "-b", "kernels.py", *ONE_CELL, OPCONFORM_CACHE=unwritable)
    assert [cell["verdict"] for cell in outcome.results["cells"]] == ["pass", "fail"]
    assert "Warning" not in outcome.text and not (project.folder / ".hypothesis").exists()


def test_a_disk_that_fills_under_a_cuda_kernel(tmp_path, monkeypatch):
    monkeypatch.setenv("OPCONFORM_CACHE", str(tmp_path))
    cache = Cache(HEADERS)
    monkeypatch.setattr(Path, "write_bytes", FULL_DISK)
    with pytest.raises(BackendUnavailable, match=f"{FULL}; set OPCONFORM_CACHE"):
        cache.built("source", ".so", str.encode)


@pytest.mark.cuda
def test_a_disk_that_fills_under_the_compiler(project):
    refusal = f'echo "ld: final link failed: {FULL}" >&2; exit 1'
    script = f'case "$*" in *-fsanitize=alignment*) {refusal};; esac\nexec {shutil.which("g++")} "$@"'
    compiler = project.write("cxx", f"#!/bin/sh\n{script}\n")
    compiler.chmod(0o755)
    code = "from opconform.backends.cuda.fibers import Fibers; Fibers().load('')"
    done = project.python("-c", code, CXX=str(compiler), OPCONFORM_CACHE=str(project.folder))
    assert f"BackendUnavailable: cannot keep compiled code in {project.folder}" in done.stderr and FULL in done.stderr


def test_a_disk_that_fills_under_numba(tmp_path, monkeypatch):
    import numba
    from opconform.backends.numba_cpu import cache

    monkeypatch.setattr(cache, "FOLDER", tmp_path)
    function = cache.defined_in("def kernel(): return 1")
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", FULL_DISK)
    with pytest.raises(BackendUnavailable, match=FULL):
        cache.cached(numba.njit, "int64()", function)
    monkeypatch.setattr(Path, "write_bytes", FULL_DISK)
    with pytest.raises(BackendUnavailable, match=FULL):
        cache.defined_in("def kernel(): return 2")
