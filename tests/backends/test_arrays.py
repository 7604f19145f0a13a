"""Kernels that take another library's arrays. Torch on the CPU goes through the same bridge as a GPU's."""

import pytest

pytestmark = pytest.mark.frameworks
START = 'import torch\nARRAYS = "torch"\n'

RIGHT = """
def add(x, y):
    return x + y

def negative(x, out):
    torch.neg(x, out=out)

def assign(ref, value):
    return ref.copy_(value.clone())

def fused_sqrt_chain(x, y):
    return -(y + torch.sqrt(x.double()).to(x.dtype))

def csr_copy(indptr, indices, values, shape):
    return indptr.clone(), indices.clone(), values.clone(), shape

def tensor_summary(x, step):
    return [("tensor", step, x.clone())]

KERNELS = {"identity": {"arrays": "numpy"}}
def identity(x):
    assert isinstance(x, np.ndarray)
    return x.copy()
"""

WRONG = """
def identity(x):
    return x[...]

def negative(x):
    return x.neg_().clone()

kept = {}
def floor(x):
    return torch.floor(x, out=kept.setdefault(x.shape, torch.empty(x.shape)))

def rint(x):
    x.as_strided((1,), (1,), x.storage_offset() - 1).fill_(1)
    return torch.round(x)

def round(x):
    result = torch.round(x)
    x.unsqueeze_(0)
    return result

def square(x, out):
    out.view(-1)[1:] = (x * x).reshape(-1)[1:]

def add(x, y):
    return x + y + (1 if x is y else -0.0)

def subtract(x, y):
    return (x - y) * (2 if x.numel() and x.data_ptr() % 16 else 1)

def assign(ref, value):
    return value.expand_as(ref).clone()

def multiply(x, y):
    return x * y * (1 if x.is_contiguous() else 2)
"""
CHECKS = {
    "identity": "aliasing",
    "negative": "input_changed",
    "floor": "overwritten",
    "rint": "guard",
    "round": "input_changed",
    "square": "value",
    "add": "value",
    "subtract": "value",
    "assign": "in_place",
    "multiply": "value",
}


def test_right_kernels_pass(project):
    project.kernels(START + RIGHT)
    outcome = project.check("--dtype", "bfloat16", "-j", "1")
    assert (outcome.status, [*outcome.verdicts.values()]) == (0, ["pass"] * 14)
    assert "torch" in outcome.results["runs"][0]["backends"][0]["versions"]


def test_a_transpose_is_a_view_there_too(project):
    project.kernels(
        START + "def matmul(x, y): return x @ y + (x.shape != y.shape and x.numel() and x.data_ptr() == y.data_ptr())"
    )
    outcome = project("run", "-b", "kernels.py", "--profile", "quick", "--dtype", "int64", "--in-process")
    assert "y = x.mT" in outcome.text


def test_a_file_that_imports_torch_is_told_how_to_get_tensors(project):
    project.kernels("import torch\ndef negative(x): return torch.neg(x)")
    assert 'ARRAYS = "torch"' in project.check("--in-process").text


def test_every_dtype_crosses_unchanged(project):
    project.kernels(START + "def identity(x): return x.clone()")
    outcome = project("run", "-b", "kernels.py", "--profile", "quick", "-j", "1")
    assert set(outcome.verdicts.values()) == {"pass"} and len(outcome.verdicts) >= 15


def test_each_check_sees_through_the_bridge_and_reproduces(project):
    project.kernels(START + WRONG)
    outcome = project.check("--in-process")  # Confirming each failure in a fresh worker would import torch again.
    found = {
        (cell["op"], failure["check"]): failure for cell in outcome.results["cells"] for failure in cell["failures"]
    }
    assert found.keys() >= set(CHECKS.items())
    for op in ("floor", "subtract"):
        script = project.python(outcome.out / found[op, CHECKS[op]]["reproducer"])
        assert script.returncode == 1 and script.stderr.startswith("FAILS"), script.stderr
    mended = project.kernels(START + "def subtract(x, y): return x - y", "mended.py")
    assert project.python(outcome.out / found["subtract", "value"]["reproducer"], mended).returncode == 0


def test_a_gpu_that_is_missing_is_named(project):
    project.kernels('ARRAYS = "torch:cuda"\ndef add(x, y): return x + y')
    outcome = project.check("--op", "add", CUDA_VISIBLE_DEVICES="")
    assert (outcome.status, outcome.verdicts) == (3, {("add", "float32"): "unavailable"})
    assert "CUDA" in outcome.text


def test_an_unknown_library_gets_a_hint(project):
    project.kernels('ARRAYS = "pytorch"\ndef add(x, y): return x + y')
    outcome = project.check()
    assert outcome.status == 2 and "did you mean 'torch'" in outcome.text


LAZY = """
KERNELS = {op: {"dtypes": ["complex64"]} for op in ("conj", "multiply", "assign")}
KERNELS["negative"] = {"dtypes": ["float32"]}

def conj(x):
    return torch.conj(x)

def negative(x):
    return torch._neg_view(x)

def multiply(x, y):
    return (x * y).conj().resolve_conj().conj()

def assign(ref, value):
    return ref.copy_(value.clone()).conj()
"""


def test_a_lazy_conjugate_or_negation_is_judged_by_its_values(project):
    project.kernels(START + LAZY)
    outcome = project.check("--dtype", "complex64", "--in-process")
    cells = [cell for cell in outcome.results["cells"] if cell["cases"]]
    checks = {cell["op"]: {failure["check"] for failure in cell["failures"]} for cell in cells}
    assert checks["conj"] == checks["negative"] == {"aliasing"}
    assert "in_place" in checks["assign"] and not checks["multiply"]
