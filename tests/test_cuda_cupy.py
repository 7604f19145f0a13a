"""The layer that calls CuPy, with no GPU: on the real package, and on kernels/stand_in_gpu.py."""

import shutil
from pathlib import Path

import pytest
from conftest import QUICK

pytestmark = pytest.mark.cuda
ROOT = Path(__file__).parents[1]
ONE_CELL = ("--op", "add", "--mode", "eager", *QUICK)


@pytest.fixture
def stand_in(project):
    shutil.copy(ROOT / "tests/kernels/stand_in_gpu.py", project.folder)
    return project


def assert_unavailable(outcome, words):
    assert (outcome.status, set(outcome.verdicts.values())) == (3, {"unavailable"})
    assert words in " ".join(outcome.text.split())


def test_a_missing_package_is_named(project):
    project.write("hidden/cupy.py", "raise ModuleNotFoundError(name='cupy')")
    outcome = project("run", "-b", "cupy", *ONE_CELL, PYTHONPATH=str(project.folder / "hidden"))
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
def test_a_fault_is_a_crash_and_later_cells_are_unaffected(stand_in):
    on_stand_in(stand_in, "benchmarks/gpu_fault_kernels.py")
    outcome = stand_in.check("-j", "1")
    assert outcome.verdicts == {("floor", "float32"): "crash", ("negative", "float32"): "pass"}
    assert "cudaErrorIllegalAddress" in outcome.text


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
