"""The layer that calls CuPy, with no GPU: on the real package, and on kernels/stand_in_gpu.py."""

import importlib
import os
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from opconform.backends.cuda.backend import CudaHostBackend
from opconform.backends.cuda.nvrtc import Nvrtc
from opconform.backends.instrumentation.libraries import import_cupy
from opconform.spec.errors import BackendUnavailable
from project import QUICK

pytestmark = pytest.mark.cuda
ROOT = Path(__file__).parents[2]
ONE_CELL = ("--op", "add", "--mode", "eager", *QUICK)


@pytest.fixture
def stand_in(project):
    shutil.copy(ROOT / "tests/kernels/stand_in_gpu.py", project.folder)
    return project


def before_others(project):
    return os.pathsep.join(filter(None, [str(project.folder / "hidden"), os.environ.get("PYTHONPATH")]))


def assert_unavailable(outcome, words):
    assert (outcome.status, set(outcome.verdicts.values())) == (3, {"unavailable"})
    assert words in " ".join(outcome.text.split())


def test_a_missing_package_is_named(project):
    project.write("hidden/cupy.py", "raise ModuleNotFoundError(name='cupy')")
    outcome = project("run", "-b", "cupy", *ONE_CELL, PYTHONPATH=before_others(project))
    assert_unavailable(outcome, "the package cupy is not installed: pip install cupy")


def test_a_missing_driver_is_named(project):
    if shutil.which("nvidia-smi"):
        pytest.skip("this machine has a driver")
    assert_unavailable(project("run", "-b", "cupy", *ONE_CELL), "no NVIDIA driver")


@pytest.mark.parametrize(
    ("status", "words"), [("100", "no CUDA device"), ("35", "supports CUDA 13.0, which is too old")]
)
def test_a_missing_device_and_an_old_driver_are_named(stand_in, status, words):
    assert_unavailable(stand_in("run", "-b", "stand_in_gpu.py", *ONE_CELL, STAND_IN_STATUS=status), words)


def test_a_missing_compiler_is_named(project):
    assert_unavailable(project("run", "-b", "cuda-host", *ONE_CELL, CXX="no-such-c++"), "no-such-c++ is not on PATH")


def test_the_backend_keeps_cudas_rules(stand_in):
    selection = "--op", "scatter_add,csr_while", "--mode", "graph", "--invalid"
    outcome = stand_in("run", "-b", "stand_in_gpu.py", *selection, *QUICK)
    assert outcome.status == 0 and [cell["verdict"] for cell in outcome.results["cells"]] == ["pass"] * 2
    versions = outcome.results["runs"][0]["backends"][0]["versions"]
    assert versions.keys() >= {"gpu", "cuda driver", "cuda runtime", "cupy", "nvrtc"}


def on_stand_in(project, file, right="", wrong=""):
    code = (ROOT / file).read_text()
    assert right in code
    return project.write("kernels.py", "import stand_in_gpu\n" + code.replace(right, wrong))


def test_the_example_passes_and_fails_without_its_mask(stand_in):
    on_stand_in(stand_in, "examples/gpu_kernels.py")
    assert stand_in.check("--in-process").verdicts == {("square", "float32"): "pass"}
    on_stand_in(stand_in, "examples/gpu_kernels.py", "if (at < count)", "")
    outcome = stand_in.check("--in-process")
    assert {failure["check"] for failure in outcome.failures} == {"guard"}
    script = stand_in.python(outcome.out / outcome.failures[0]["reproducer"])
    assert script.returncode == 1 and "memory outside the elements of out" in script.stderr


@pytest.mark.slow
def test_a_fault_is_a_crash_and_later_cells_are_unaffected(stand_in, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    (fault, _), _ = importlib.import_module("gpu_proof").commands("cupy", stand_in.folder)
    kernels, words = on_stand_in(stand_in, "benchmarks/gpu_fault_kernels.py"), fault.words(stand_in.folder)
    outcome = stand_in("run", "-b", kernels, *words[words.index("--out") :])
    assert [outcome.verdicts[op, "float32"] for op in ("floor", "negative")] == ["crash", "pass"]
    assert "cudaErrorIllegalAddress" in outcome.text and fault.passed(outcome.status, stand_in.folder)


def test_cupy_arrays_have_the_layout_that_the_case_names(stand_in):
    stand_in.kernels(
        """
        import ctypes, stand_in_gpu, cupy
        ARRAYS = "cupy"

        def on_host(x):
            assert type(x) is cupy.ndarray
            memory = (ctypes.c_char * x.data.mem.size).from_address(x.data.mem.ptr)
            return np.ndarray(x.shape, x.dtype, memory, x.data.ptr - x.data.mem.ptr, x.strides)

        def assign(ref, value):
            on_host(ref)[...] = on_host(value)
            return ref
        """
    )
    outcome = stand_in.check("--dtype", "bfloat16,complex128", "--in-process")
    assert [*outcome.verdicts.values()] == ["pass"] * 3
    assert not any(cell.get("declined") for cell in outcome.results["cells"])


def test_the_loaders_own_error_is_shown_when_cupy_does_not_load(project):
    project.write("hidden/cupy.py", "raise ImportError('\\n====\\nadvice') from OSError('libcudart.so.12: not found')")
    outcome = project("run", "-b", "cupy", "-b", "array-api:cupy", *ONE_CELL, PYTHONPATH=before_others(project))
    assert outcome.status == 3 and len(outcome.results["cells"]) == 2
    for cell in outcome.results["cells"]:
        assert "libcudart.so.12: not found" in cell["reason"] and "cupy-cuda12x" in cell["reason"]


@pytest.mark.parametrize(
    ("version", "build", "package", "other"),
    [("13.6.0", 12090, "nvidia-cuda-nvrtc-cu12", "cuda13x"), ("14.2.0", 13020, "nvidia-cuda-nvrtc==13", "cu12")],
)
def test_the_advice_for_nvrtc_has_the_loaders_error_and_fits_this_cupy(monkeypatch, version, build, package, other):
    cupy = import_cupy()
    monkeypatch.setattr(cupy, "__version__", version)
    monkeypatch.setattr(cupy.cuda.driver, "get_build_version", lambda: build)
    monkeypatch.setattr(cupy.cuda.nvrtc, "getVersion", Mock(side_effect=RuntimeError("failed:\nlibnvrtc.so: no file")))
    with pytest.raises(BackendUnavailable, match=rf"^.*libnvrtc\.so: no file.*{package}") as raised:
        Nvrtc(90)
    assert other not in str(raised.value) and ("LD_LIBRARY_PATH" in str(raised.value)) == (version == "13.6.0")


def test_an_nvrtc_without_its_builtins_is_unavailable(monkeypatch):
    api = import_cupy().cuda.nvrtc
    monkeypatch.setattr(api, "compileProgram", Mock(side_effect=api.NVRTCError(7)))
    monkeypatch.setattr(api, "getProgramLog", lambda _: "nvrtc: error: failed to open libnvrtc-builtins.so")
    with pytest.raises(BackendUnavailable, match="failed to open libnvrtc-builtins"):
        Nvrtc(90)


def test_a_driver_for_cuda_12_is_told_of_its_packages(stand_in):
    outcome = stand_in("run", "-b", "stand_in_gpu.py", *ONE_CELL, STAND_IN_STATUS="35", STAND_IN_DRIVER="12040")
    assert_unavailable(outcome, "pip install cupy-cuda12x")


def test_a_gpu_below_sm_70_is_unavailable_though_nvrtc_knows_it(stand_in):
    stand_in.kernels("from stand_in_gpu import BACKEND, cuda\ncuda.nvrtc.getSupportedArchs = lambda: (50, 61, 70, 90)")
    outcome = stand_in("run", "-b", "kernels.py", *ONE_CELL, STAND_IN_ARCHITECTURE="61")
    assert_unavailable(outcome, "need sm_70 or later, for __grid_constant__, not sm_61")


@pytest.mark.parametrize(("system", "name"), [("Darwin", "macOS"), ("Windows", "Windows")])
def test_cuda_host_is_unavailable_where_it_cannot_build(project, system, name):
    project.kernels(
        f"""
        import platform
        from opconform.backends.cuda.backend import CudaHostBackend as BACKEND
        platform.system = lambda: {system!r}
        """
    )
    assert_unavailable(project("run", "-b", "kernels.py", *ONE_CELL), f"cannot build its kernels on {name}")


def test_a_compiler_that_builds_nothing_is_blamed_on_no_kernel(project):
    assert_unavailable(project("run", "-b", "cuda-host", *ONE_CELL, CXX="false"), "cannot build the fibers")


def test_a_dtype_is_declined_only_when_cupy_itself_lacks_it(stand_in):
    stand_in.kernels(
        """
        import stand_in_gpu, cupy
        ARRAYS = "cupy"
        # As CuPy 13 looks up the C type of a ufunc's operand.
        exec("def typename(dtype): return {}[dtype.type]", vars(cupy))

        def negative(x): return cupy.typename(x.dtype)
        def square(x): return {}[x.dtype.type]
        def astype(x, dtype): return cupy.array(np.ones(2, "float8_e5m2"))
        """
    )
    outcome = stand_in("run", "-b", "kernels.py", "--profile", "quick", "--dtype", "bfloat16", "--in-process")
    cells = {cell["op"]: cell for cell in outcome.results["cells"]}
    assert [cells[op]["verdict"] for op in ("negative", "astype", "square")] == ["unsupported", "unsupported", "fail"]
    assert "cannot compute with bfloat16" in cells["negative"]["reason"]


def test_the_benchmark_needs_no_name_that_cupy_13_lacks(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    benchmark = importlib.import_module("cuda_kernels")
    monkeypatch.setattr(benchmark, "ELEMENTWISE", ("pow",))
    old = SimpleNamespace(**{name: value for name, value in vars(np).items() if name != "pow"})
    assert benchmark.measure(CudaHostBackend(), old, 256)["rows"][0]["op"] == "pow"
