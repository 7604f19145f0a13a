"""A pass needs evidence: too little of it is inconclusive, and what was asked for must have been checked."""

import sys

import ml_dtypes
import numpy as np
import pytest
from membership import accepts
from opconform.conformance.checking.evidence import Evidence
from opconform.oracle import InconclusiveError, OpconformError, assert_conforms, evaluate

f16, f32, bf16 = np.float16, np.float32, ml_dtypes.bfloat16
RNG = np.random.default_rng(0)
HEADS = [RNG.standard_normal((1, length, 128)).astype(bf16) for length in (4, 4096, 4096)]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")


@pytest.mark.parametrize(
    ("op", "inputs", "result", "why"),
    [
        ("sum", [RNG.standard_normal(10**5).astype(f32)], f32(0), "only 0 of 1 elements"),
        ("prod", [RNG.standard_normal(300).astype(f32)], f32(12345), "only 0 of 1 elements"),
        ("scatter_add", [f16([0]), np.zeros(3000, "i4"), np.full(3000, 0.3, f16)], f16([0]), "only 0 of 1"),
        ("scatter_add", [f16([0] * 9), np.zeros(3000, "i4"), np.full(3000, 0.3, f16)], f16([0] * 9), "only 0 of 1"),
        ("attention", [8 * HEADS[0], *HEADS[1:]], np.zeros_like(HEADS[0]), "of 512 elements"),
        ("floor_divide", [np.arange(4), np.array([0, 0, 0, 1])], np.array([9, 9, 9, 3]), "only defined where"),
        ("silu", [f32([-np.inf, -np.inf, 0])], f32([7, 7, 0]), "only defined where"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_result_that_proves_too_little_is_inconclusive(op, inputs, result, why):
    with pytest.raises(InconclusiveError, match=f"{op} in .* is inconclusive: .*{why}.*allow_inconclusive=True"):
        assert_conforms(op, inputs, result)
    assert_conforms(op, inputs, result, allow_inconclusive=True)


def test_half_a_result_is_enough_and_a_wrong_one_is_never_merely_inconclusive():
    x, y = np.array([1, 6]), np.array([0, 3])
    assert_conforms("floor_divide", [x, y], np.array([99, 2]))
    assert_conforms("negative", [f32([])], f32([]))
    for allowed in (False, True):
        with pytest.raises(AssertionError, match="does not conform") as caught:
            assert_conforms("floor_divide", [x, y], np.array([99, 3]), allow_inconclusive=allowed)
        assert not isinstance(caught.value, InconclusiveError)


@pytest.mark.frameworks
def test_torch_tensors_are_taken_as_they_come():
    import torch

    x = torch.randn(4, 8, generator=torch.manual_seed(0)).to(torch.bfloat16).requires_grad_()
    assert_conforms("multiply", [x, x.T.contiguous().T], x * x)
    assert_conforms("softmax", [x], torch.softmax(x, -1))
    assert_conforms("conj", [torch.tensor([1 + 2j])], torch.tensor([1 + 2j]).conj())
    assert evaluate("negative", x).tolist() == (-x).tolist()
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms("softmax", [x], torch.softmax(x, 0))
    with pytest.raises(OpconformError, match="must be dense"):
        assert_conforms("negative", [x.to("meta")], x)


def test_a_declared_limit_holds_for_a_conversion_to_a_float():
    for steps, is_accepted in ((1, True), (3, False)):
        got = f16([1 + steps * 2**-10])
        assert accepts("astype", [f32([1])], got, dtype="float16", ulp={"astype": 2}) == is_accepted
    assert not accepts("astype", [f32([1])], f16([1 + 2**-10]), dtype="float16")


MOSTLY_DECLINED = """
def exp(x):
    if x.size > 4 or not (abs(x) < 1e-10).all(): raise NotImplementedError("todo")
    return np.ones_like(x)
"""


def test_a_kernel_that_declines_most_cases_is_inconclusive(project):
    project.kernels(MOSTLY_DECLINED)
    outcome = project.check()
    assert (outcome.status, outcome.verdicts) == (1, {("exp", "float32"): "inconclusive"})
    assert all(words in outcome.text for words in ("(todo)", "declare what it takes in KERNELS"))


def test_a_kernel_that_was_never_judged_does_not_pass_beside_one_that_was(project):
    project.kernels(
        """
        negative, KERNELS = np.negative, {"fast": {"op": "negative"}}
        def fast(x): raise NotImplementedError("not built")
        """
    )
    outcome = project.check()
    assert (outcome.status, "inconclusive, fast declined" in outcome.text) == (1, True)


def test_a_sweep_that_is_mostly_declined_is_inconclusive(project):
    project.kernels(
        """
        KERNELS = {"negative": {"max_length": 1, "ranks": [1]}}
        def negative(x):
            if x[0] > -100: raise NotImplementedError("todo")
            return -x
        """
    )
    swept = project("sweep", "-b", "kernels.py", "--op", "negative", "--dtype", "int8")
    assert (swept.status, "inconclusive, negative declined 227 of 256 inputs (todo)" in swept.text) == (1, True)


def test_a_cell_with_a_known_failure_can_be_inconclusive(project):
    wrong = "def negative(x):\n    if {}: raise NotImplementedError\n    return 0 - x"
    gate = "--baseline", "known.json"
    project.kernels(wrong.format(False))
    assert project.check(*gate, "--update-baseline", "--reason", "signs of zero").status == 0
    project.kernels(wrong.format("x.size > 2"))
    outcome = project.check(*gate)
    assert (outcome.verdicts, outcome.changes) == ({("negative", "float32"): "inconclusive"}, {("negative", "lost")})
    assert project.check(*gate, "--update-baseline", "--reason", "short only").status == 0
    outcome = project.check(*gate)
    assert (outcome.status, outcome.verdicts) == (0, {("negative", "float32"): "known"})


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ({"ran": 5, "no_memory": 5}, ""),
        ({"ran": 4, "no_memory": 5}, "not enough memory for 5 of 9"),
        ({"ran": 0, "no_memory": 5}, "not enough memory for 5 of 5"),
        ({"ran": 9, "shapes_with_no_memory": {"2x3"}}, "not enough memory for the shape 2x3"),
        ({"ran": 9, "unmade": 11}, "no valid input was found for 11 of 21"),
        ({"ran": 6, "no_memory": 3, "unmade": 4}, "not enough memory"),
    ],
    ids=str,
)
def test_cases_that_are_dropped_for_any_reason_count(counts, words):
    evidence = Evidence("f", made=10, **counts)
    evidence.add(9, judged=9, decisive=9)
    shortfall = evidence.shortfall(has_failures=False)
    assert (words in shortfall, bool(shortfall)) == (True, bool(words))


@pytest.mark.parametrize("op", ["like: negative", "operands: {x: [...]}, formula: -x"])
def test_a_domain_that_few_cases_reach_is_inconclusive(project, op):
    project.write("f.yaml", f"{{op: f, {op}, dtypes: [float32], domain: {{float: 'x > 1e20 and x < 2e20'}}}}")
    project.kernels("def f(x): return -x")
    outcome = project.check("--spec", "f.yaml")
    assert (outcome.verdicts, "no valid input was found" in outcome.text) == ({("f", "float32"): "inconclusive"}, True)
    assert outcome.results["cells"][0]["dropped"] > outcome.results["cells"][0]["cases"]


@linux_only
def test_running_out_of_memory_is_the_kernels_fault_only_where_there_is_plenty(project):
    project.kernels("def negative(x): return -x if x.size < 100 else np.empty(2**60, np.uint8)")
    assert project.check().verdicts == {("negative", "float32"): "fail"}
    project.kernels(
        """
        import pathlib, resource
        def negative(x):
            if x.size > 10**7:
                used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + 2**26, -1))
                np.empty(10 * x.size, np.float32)
            return -x
        """
    )
    outcome = project.check("--shape", "3200x3200")
    assert (outcome.status, "not enough memory for the shape 3200x3200" in outcome.text) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--op add,sqrt", 3, "no backend checked sqrt"),
        ("--op add,floor", 3, "no backend checked floor"),
        ("--op add,sqrt --shard 2/2", 3, ""),
        ("--op add,sqr*", 0, "1 unsupported"),
        ("--op add,sqrt -b numpy --mode eager", 0, "3 pass"),
        ("-b empty.py", 3, "nothing of empty.py was checked"),
        ("--op add --shape 5x5x5", 3, "no kernel ran the shape 5x5x5"),
    ],
)
def test_what_was_asked_for_and_not_checked_is_no_success(project, arguments, status, words):
    project.kernels(
        """
        def add(x, y):
            if (5, 5, 5) in (x.shape, y.shape): raise NotImplementedError
            return x + y
        def floor(x): raise NotImplementedError
        """
    )
    project.write("empty.py", "def helper(): pass")
    outcome = project.check(*arguments.split())
    assert (outcome.status, words in outcome.text) == (status, True), outcome.text
    assert ("<error" in (outcome.out / "junit.xml").read_text()) == bool(status)


def test_a_users_suite_fails_on_a_named_op_with_no_kernel(project):
    project.kernels("negative = np.negative")
    project.write(
        "test_it.py",
        "from opconform.conformance import cell_tests\ntest = cell_tests('kernels.py', ops=['negative', 'exp'])",
    )
    assert "has no kernel for exp" in project.python("-m", "pytest", "-q").stdout
    project.kernels(
        """
        KERNELS = dict.fromkeys(("negative", "exp"), {"dtypes": ["float16", "float32"], "max_length": 8})
        def exp(x): raise NotImplementedError
        def negative(x):
            if x.itemsize == 2: raise NotImplementedError
            return -x
        """
    )
    assert "2 failed, 1 passed, 1 skipped" in project.python("-m", "pytest", "-q").stdout


@pytest.mark.parametrize(
    ("op", "declared", "shape"),
    [
        ("sqrt", {"multiple_of": [512]}, "64x11008"),
        ("add", {"ranks": [1]}, "8x8"),
        ("sum", {"max_length": 64}, "8x65"),
        ("matmul", {"multiple_of": 16}, "24x16"),
        ("take", {"ranks": [2]}, "9"),
        ("scatter_add", {"multiple_of": 4}, "6x8"),
        ("softmax", {"multiple_of": [128]}, "4x1000"),
        ("attention", {}, "7"),
    ],
)
def test_a_shape_that_no_kernel_admits_is_refused(project, op, declared, shape):
    project.kernels(f"KERNELS = {{{op!r}: {declared}}}\ndef {op}(*_, **attrs): pass")
    outcome = project.check("--shape", shape)
    assert (outcome.status, f"--shape {shape} fits none" in outcome.text, outcome.out.exists()) == (2, True, False)


@pytest.mark.slow
def test_a_shape_reaches_the_kernels_that_admit_it_unchanged_and_no_other(project):
    project.kernels(
        """
        KERNELS = {"negative": {"multiple_of": [16]}, "matmul": {"multiple_of": 4}}
        def negative(x): return x + 0 if x.shape == (12, 4016) else -x
        def matmul(x, y): return (x @ y) * (2 if x.shape == (12, 4004) else 1)
        """
    )
    outcome = project.check("--shape", "12x4004")
    assert outcome.verdicts == {("negative", "float32"): "pass", ("matmul", "float32"): "fail"}
    assert "negative float32: not run at 12x4004" in outcome.text


@linux_only
def test_a_shape_past_the_memory_is_refused_at_once(project):
    project.kernels("sqrt = np.sqrt")
    done = project.limited("AS", 2 << 30, "--shape", "32768x11008", OPENBLAS_NUM_THREADS="1")
    assert (done.returncode, "GB of memory for sqrt in float32" in done.stderr) == (2, True), done.stderr


def test_a_sweep_takes_the_projects_backend_and_settings(project):
    project.kernels("SETTINGS = {'sign': -1}\ndef negative(x): return -x if SETTINGS['sign'] < 0 else x + 0")
    project.write("pyproject.toml", "[tool.opconform]\nbackend = ['kernels.py']\nset = {sign = 1}")
    words = "sweep", "--op", "negative", "--dtype", "int8"
    assert (project(*words).status, project(*words, "-b", "numpy").status) == (1, 0)
    project.write("pyproject.toml", "[tool.opconform]\nbackend = ['kernels.py', 'numpy']")
    outcome = project(*words)
    assert (outcome.status, "choose one of the project's with -b" in outcome.text) == (2, True)


def test_near_misses_get_a_hint_and_helpers_do_not(project):
    project.kernels(
        """
        import functools
        from math import isclose
        def negative(x): return -x
        def negative_kernel(): pass
        def my_exp(x): pass
        sqrtt = functools.partial(np.power, x2=0.5)
        KERNEL, allows = {"my_exp": {"op": "exp"}}, ["fast_math"]
        """
    )
    hints = project.check().results["runs"][0]["backends"][0]["hints"]
    meant = {hint.split()[0]: hint.partition("did you mean ")[2].partition("?")[0] for hint in hints}
    assert meant == {"my_exp()": "exp", "sqrtt()": "sqrt", "KERNEL": "KERNELS", "allows": "ALLOWS"}


OVERFLOWING = """
def softmax(x, axis):
    p = np.exp(x)
    return p / p.sum(axis, keepdims=True)
"""
FLUSHING = "def negative(x): return np.where(abs(x) < 2.0**-126, np.copysign(0, -x), -x)"


@pytest.mark.parametrize(
    ("text", "advice"),
    [(OVERFLOWING, []), (FLUSHING, ["flush_subnormals"]), (FLUSHING + " * np.float32(1 + (x.size == 33))", [])],
    ids=["overflows", "flushes", "flushes and more"],
)
@pytest.mark.slow
def test_a_relaxation_is_named_only_if_it_explains_the_whole_cell(project, text, advice):
    project.kernels(text)
    outcome = project(
        "run", "-b", "kernels.py", "--dtype", "float32", "--profile", "quick" if "soft" in text else "standard"
    )
    assert {tuple(failure.get("passes_with", ())) for failure in outcome.failures} == {tuple(advice)}


TAKES = """
def take(x, indices, axis):
    if (indices >= x.shape[axis]).any() or (indices < -x.shape[axis]).any(): raise IndexError
    return np.take(x, {}, axis)
def lookup(x, indices): return take(x, indices, 0)
"""
LOOKUP = (
    "{op: lookup, operands: {x: [n, d], indices: {shape: [m], below: n}}, dtypes: [int8], formula: 'take(x, indices)'}"
)


@pytest.mark.parametrize(("indices", "verdict"), [("indices", "pass"), ("np.maximum(indices, 0)", "fail")])
def test_a_negative_index_may_count_from_the_end_and_nothing_else(project, indices, verdict):
    project.kernels(TAKES.format(indices))
    project.write("lookup.yaml", LOOKUP)
    outcome = project(
        "run", "-b", "kernels.py", "--spec", "lookup.yaml", "--dtype", "int8", "--profile", "quick", "--invalid"
    )
    assert outcome.verdicts == {("take", "int8"): verdict, ("lookup", "int8"): verdict}, outcome.text
    project.kernels(TAKES.format("indices"), "fixed.py")
    for failure in outcome.failures:
        script = outcome.out / failure["reproducer"]
        assert (failure["check"], failure["input_class"]) == ("value", "invalid")
        assert (project.python(script).returncode, project.python(script, "fixed.py").returncode) == (1, 0)
        assert project("replay", script).status == 1


ON_A_DEVICE = """
from opconform.backends import Kernel, Library

class Device(Library):
    versions, fault = {{}}, ""
    def allocate(self, size): return np.empty(size, np.uint8)
    def address(self, block): return block.ctypes.data
    def fill(self, block, byte, size): block.fill(byte)
    def upload(self, block, offset, source): block[offset : offset + source.size] = source
    def download(self, block, offset, target): target[...] = block[offset : offset + target.size]
    def view(self, block, offset, like): return np.ndarray(like.shape, like.dtype, block, offset, like.strides)
    def describe(self, x): return (x.ctypes.data, x.shape, x.strides, x.dtype) if isinstance(x, np.ndarray) else None
    def read(self, x): return x.copy()
    def synchronize(self):
        if self.fault: raise RuntimeError(self.fault)

class BACKEND:
    library = Device()
    def kernels(self, ops): return [Kernel(op="take", arrays="backend")]
    def compile(self, program, kernel):
        def take(x, indices):
            if {condition}:
                self.library.fault = "CUDA error: device-side assert triggered"
                return (x,)
            return (np.take(x, indices, **program.attributes),)
        return take
"""


@pytest.mark.parametrize(
    ("condition", "verdict"), [("(indices == -2**31).any()", "pass"), ("indices.size == 1 and x.size == 1", "crash")]
)
@pytest.mark.slow
def test_a_device_side_assert_is_a_refusal_of_invalid_input_alone(project, condition, verdict):
    project.kernels(ON_A_DEVICE.format(condition=condition))
    outcome = project("run", "-b", "kernels.py", "--dtype", "int8", "--invalid")
    assert outcome.verdicts == {("take", "int8"): verdict}, outcome.text
