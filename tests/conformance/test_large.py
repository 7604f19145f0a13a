"""Large cases. All but the slow tests move the limits from 2^31 and 2^32 down to 2^19 and 2^20."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from opconform.backends.protocol import Kernel
from opconform.conformance import check
from opconform.conformance.generation.generator import CaseGenerator
from opconform.conformance.large import check as large_check
from opconform.conformance.large import choosing, maps
from opconform.conformance.large.pools import best_results, built_whole, enlarged, pool_of
from opconform.conformance.plan import Plan
from opconform.conformance.results.model import Cell, Results, SavedCase
from opconform.conformance.results.saved import read_json
from opconform.conformance.running import session
from opconform.conformance.running.gate import Gate
from opconform.conformance.running.replay import replay
from opconform.conformance.running.run import Runner
from opconform.oracle.comparison import compare
from opconform.reports.output import write_reports
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import load_specs

KERNELS = Path(__file__).parents[1] / "kernels"
LIMIT = 2**19
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process's memory")


@pytest.fixture
def small(monkeypatch, project):
    monkeypatch.setattr(maps, "LIMITS", (LIMIT, 2 * LIMIT))
    monkeypatch.setattr(choosing, "FULL_SIZES", (300,))
    monkeypatch.setattr(choosing, "FULL_WIDTH", 40)
    monkeypatch.setattr(choosing, "_IMAGE", 16)
    monkeypatch.setattr(choosing, "_HEAD", 8)
    monkeypatch.setattr(large_check, "_REHEARSALS", (16,))
    monkeypatch.chdir(project.folder)
    return project


def large_cases(op, dtype="int8", backend="kernels.py", **plan):
    """Without the cell's other cases."""
    plan = Plan(**{"backends": (backend,), "large": True, "profile": "quick", **plan})
    cell = Cell(backend=backend, op=op, dtype=dtype, mode="", verdict="pass")
    with session.Session(plan) as running:
        client = running.client(backend)
        cell.mode = next(kernel.mode for kernel in client.description.kernels if kernel.op == op)
        session.add_large_cases(client, running.specs[op], cell, plan, None)
    return cell


def shapes_of(failure):
    return [form.shape for form in failure.calls[-1].stretch.operands]


@pytest.mark.parametrize("op", ["negative", "sum", "take", "matmul"])
def test_a_wrapped_offset_is_caught_and_its_twin_passes(small, monkeypatch, op):
    shutil.copy(KERNELS / "wrapping.py", "kernels.py")
    monkeypatch.setenv("WRAP_BITS", "64")
    twin = large_cases(op)
    assert (twin.verdict, twin.largest_array > 2 * LIMIT) == ("pass", True)
    monkeypatch.setenv("WRAP_BITS", "20")
    failure = large_cases(op, exit_first=True).failures[0]
    assert (failure.check, failure.input_class, failure.severity) == ("value", "full-size", "serious")
    assert LIMIT < np.prod(shapes_of(failure)[0]) < 1.1 * LIMIT


@pytest.mark.slow
@pytest.mark.xdist_group("large")
@pytest.mark.parametrize("op", ["negative", "sum", "take", "matmul"])
def test_a_wrap_at_2_to_the_31_is_caught_and_its_twin_passes(project, op):
    shutil.copy(KERNELS / "wrapping.py", project.folder / "kernels.py")
    run = "run", "-b", "kernels.py", "--op", op, "--dtype", "int8", "--profile", "quick", "--large", "-x"
    run += "--timeout", "5"  # It leaves out the full-sized product, which NumPy takes minutes for in int8.
    twin = project(*run, WRAP_BITS="64", OPCONFORM_MEMORY_GB="7.5")
    assert twin.status == 0
    if twin.results["cells"][0]["largest_array"] <= 2**31:
        pytest.skip("there is not enough memory")
    faulty = project(*run, WRAP_BITS="32", OPCONFORM_MEMORY_GB="7.5")
    assert (faulty.status, faulty.failures[0]["input_class"]) == (1, "full-size"), faulty.text
    assert project.python(faulty.out / faulty.failures[0]["reproducer"], WRAP_BITS="32").returncode == 1


ONE_AXIS = "KERNELS = {{'{}': {{'ranks': [1], 'contiguous': True}}}}\n"


@pytest.mark.parametrize(
    ("fault", "check", "length"),
    [
        ("y[700_000:700_001] += 1", "value", 700_001),
        ("if x.size > 2**19: x[-1] += 1", "input_changed", LIMIT + 1),
        ("if x.size >= 2**19: np.lib.stride_tricks.as_strided(x, [x.size + 1])[-1] = 7", "guard", LIMIT),
        ("if x.size > 2**19: raise OverflowError", "raised", LIMIT + 1),
        ("y = y[: 2**19]", "shape", LIMIT + 1),
    ],
)
def test_each_kind_of_fault_shrinks_to_the_smallest_size_that_fails(small, monkeypatch, fault, check, length):
    monkeypatch.setattr("opconform.conformance.large.bisection._BUDGET", 30)
    small.kernels(ONE_AXIS.format("negative") + f"def negative(x):\n    y = -x\n    {fault}\n    return y")
    (failure,) = large_cases("negative").failures
    assert (failure.check, shapes_of(failure)) == (check, [(length,)])
    assert check != "value" or failure.message.startswith("result[700000] for x=")


def test_a_position_is_judged_and_told_as_the_large_array_has_it(small):
    small.kernels(ONE_AXIS.format("argmax") + "def argmax(x): return np.int64(np.argmax(x) % 2**19)")
    (failure,) = large_cases("argmax").failures
    assert (failure.got, failure.allowed, shapes_of(failure)) == ("0", str(LIMIT), [(LIMIT + 1,)])


def test_a_fault_that_small_arrays_show_too_is_an_ordinary_failure(small):
    small.kernels(ONE_AXIS.format("negative") + "def negative(x): return x + 0")
    calls = [failure.calls[-1] for failure in large_cases("negative").failures]
    assert {(call.stretch, call.inputs[0].shape) for call in calls} == {(None, (1,))}


def test_a_kernel_whose_rounding_varies_from_row_to_row_passes(small):
    small.kernels(
        """
        KERNELS = {"softmax": {"ranks": [2], "attrs": {"axis": -1}, "contiguous": True, "dims": {"n": {"max": 300}}}}
        def softmax(x, rng=np.random.default_rng(0)):
            e = np.exp(x - x.max(-1, keepdims=True))
            totals = np.where(rng.random(len(x)) < 0.5, e.cumsum(-1)[:, -1], e[:, ::-1].cumsum(-1)[:, -1])
            return e / totals[:, None]
        """
    )
    cell = large_cases("softmax", "float32")
    assert (cell.verdict, cell.largest_array > 2 * LIMIT) == ("pass", True)


def test_declared_lengths_hold_for_the_large_arrays(small):
    small.kernels(
        """
        KERNELS = {"negative": {"multiple_of": [48], "max_length": 9600, "contiguous": True}}
        def negative(x):
            assert x.shape[-1] % 48 == 0 and max(x.shape) <= 9600
            return -x
        """
    )
    cell = large_cases("negative")
    assert (cell.verdict, cell.largest_array > 2 * LIMIT) == ("pass", True)
    assert any("rules out some large cases" in note for note in cell.notes)


@pytest.mark.parametrize(
    ("words", "action"),
    [
        ("for want of memory", "raise MemoryError"),
        ("for want of memory", "raise RuntimeError('CUDA out of memory. Tried to allocate 2 GiB')"),
        ("declines them (too long)", "raise NotImplementedError('too long')"),
        pytest.param("for want of memory", "hoard = np.ones(2**29, np.uint8); time.sleep(5)", marks=linux_only),
    ],
)
def test_what_a_kernel_cannot_run_is_left_out_and_is_no_failure(small, monkeypatch, words, action):
    monkeypatch.setenv("OPCONFORM_MEMORY_GB", "0.05")
    code = f"import time\ndef negative(x):\n    if x.size > 2**19: {action}\n    return -x"
    small.kernels(ONE_AXIS.format("negative") + code)
    cell = large_cases("negative")
    assert (cell.verdict, any(words in note for note in cell.notes)) == ("pass", True), cell.notes


def test_a_slow_kernel_is_left_out_and_a_hang_is_a_failure(small, monkeypatch):
    monkeypatch.setattr(large_check, "COMPILE_SECONDS", 0)
    monkeypatch.setattr(large_check, "_LONGEST", 1)
    small.kernels(ONE_AXIS.format("negative") + "import time\ndef negative(x): time.sleep(x.size / 3e5); return -x")
    assert any("left out for time" in note for note in large_cases("negative", timeout=1).notes)
    monkeypatch.setattr(large_check, "_HANG", 1)
    monkeypatch.setattr(large_check, "_LONGEST", 1000)
    small.kernels(
        ONE_AXIS.format("negative") + "import time\ndef negative(x): time.sleep(99 * (x.size > 2**19)); return -x"
    )
    assert large_cases("negative", timeout=0.3).verdict == "timeout"


def test_a_large_failure_has_a_reproducer_a_replay_and_a_baseline_entry(small):
    def run(large, reason=None):
        plan = Plan(backends=("kernels.py",), dtypes=("int16",), profile="quick", large=large)
        gate = Gate(Path("baseline.json"), plan.backends, reason)
        results = Runner(plan, 1, baseline=gate.entries).run(lambda *_: None)
        changes = {change.kind for change in results.changes}
        gate.close(results, [])
        return results, results.cells[0].verdict, changes

    def write(limit):
        code = f"def negative(x):\n    y = -x\n    y[{limit}:] = 0\n    return y"
        small.kernels("KERNELS = {'negative': {'ranks': [1], 'contiguous': True, 'dtypes': ['int16']}}\n" + code)

    write(LIMIT)
    assert run(large=False, reason="new")[1] == "pass"
    results, verdict, changes = run(large=True)
    assert (verdict, changes) == ("fail", {"broken"})
    write_reports(results, out := Path("out"))
    (failure,) = read_json(out / "results.json", Results, "results").cells[0].failures
    assert (out / failure.saved_case).stat().st_size < 30_000
    saved, plan = read_json(out / failure.saved_case, SavedCase, "a case"), Plan(backends=("kernels.py",))
    assert replay(plan, saved, out / failure.saved_case, False)[0].message == failure.message
    assert "FAILS" in small.python("-I", out / failure.reproducer).stderr
    run(large=True, reason="it wraps")
    assert run(large=True)[1:] == ("known", set())
    write(4 * LIMIT)
    assert run(large=False, reason="unrelated")[1:] == ("known", set())
    assert json.loads(Path("baseline.json").read_text())["baseline"][0]["failures"][0]["known"] == "it wraps"
    assert run(large=True)[1:] == ("pass", {"fixed"})
    assert small.python("-I", out / failure.reproducer).returncode == 0


def test_one_wrong_element_of_an_asked_shape_is_found(small):
    small.kernels("def add(x, y):\n    z = x + y\n    z.flat[3_333_333:3_333_334] += 1\n    return z")
    cell = large_cases("add", "int16", large=False, shapes=((2048, 2001),), exit_first=True)
    assert (cell.shapes, cell.failures[0].input_class) == ([(2048, 2001)], "full-size")


@pytest.mark.slow
def test_a_tile_that_is_lost_anywhere_in_a_long_row_shows_in_16_bits(small, monkeypatch):
    """It is 1/512 of the row, which rounding hides on even data."""
    small.kernels(
        """
        import os
        KERNELS = {"softmax": {"attrs": {"axis": -1}}}
        def softmax(x):
            p = np.exp(x.astype(float) - x.astype(float).max(-1, keepdims=True))
            lost = p[..., 5000 : 5000 + int(os.environ["LOST"])].sum(-1, keepdims=True)
            return (p / (p.sum(-1, keepdims=True) - lost)).astype(x.dtype)
        """
    )
    for lost, verdict in (("0", "pass"), ("16", "fail")):
        monkeypatch.setenv("LOST", lost)
        assert (
            large_cases("softmax", "bfloat16", large=False, shapes=((160, 8192),), exit_first=True).verdict == verdict
        )


def test_an_asked_shape_has_ties_between_its_blocks(small):
    small.kernels("def argmax(x): return x.argmax() if x.size < 2**24 else x.size - 1 - x.ravel()[::-1].argmax()")
    cell = large_cases("argmax", "float32", large=False, shapes=((2**24 + 5,),), exit_first=True)
    assert [failure.input_class for failure in cell.failures] == ["full-size"]


def test_an_asked_shape_gets_the_noise_test(small):
    small.kernels(
        """
        KERNELS = {"sum": {"attrs": {"axis": -1, "keepdims": False}}}
        def sum(x): return x.sum(-1) + np.float32(0.02) * (len(x) > 200 and abs(x[0].std() - 1) < 0.1)
        """
    )
    cell = large_cases("sum", "float32", large=False, shapes=((256, 8192),))
    assert [failure.check for failure in cell.failures] == ["noise"]


@pytest.mark.slow
def test_check_takes_large(small):
    def kernel(x, weight):
        result = x * weight
        result[LIMIT // x.shape[-1] + 1 :] = 0
        return result

    example = np.ones((4, 8), np.float32), np.ones(8, np.float32)
    with pytest.raises(AssertionError, match="full-size"):
        check(kernel, np.multiply, *example, profile="quick", large=True)


ON_A_DEVICE = """
KERNELS = {"negative": {"ranks": [2]}, "add": {"ranks": [1], "out": ["strided"]}}
def negative(x):
    y = -x
    y[-1, -1] += int(x.shape[0] * x.shape[1] > 2**19)
    return y
def add(x, y, out):
    out[...] = x + y
"""


@pytest.mark.frameworks
def test_large_arrays_are_built_and_compared_in_torch(small):
    small.kernels(f"ARRAYS = 'torch'\n{ON_A_DEVICE}")
    assert [failure.check for failure in large_cases("negative").failures] == ["value"]
    assert large_cases("add", "bfloat16").verdict == "pass"


@pytest.mark.cuda
def test_a_gpu_builds_and_compares_most_of_a_large_array_itself(small):
    shutil.copy(KERNELS / "stand_in_gpu.py", small.folder)
    small.kernels(
        """
        import ctypes, cupy, stand_in_gpu
        from opconform.backends.instrumentation import blocks
        blocks._DEVICE_BLOCK_BYTES = 2**14
        ARRAYS, KERNELS = "cupy", {"identity": {"ranks": [1], "contiguous": True}}
        def identity(x):
            if x.size < 2**16: raise NotImplementedError  # The stand-in cannot read a whole CuPy array.
            before, stand_in_gpu.state.moved = stand_in_gpu.state.moved, 0
            assert before < 2**18, "the host moved much of it"
            y = cupy.ndarray(x.shape, x.dtype, cupy.cuda.alloc(x.size))
            stand_in_gpu.drain()
            ctypes.memset(y.data.ptr, 99, x.size)
            ctypes.memmove(y.data.ptr, x.data.ptr, min(x.size, 2**20))
            return y
        """
    )
    (failure,) = large_cases("identity").failures
    assert (failure.check, shapes_of(failure)) == ("value", [(2**20 + 1,)])


def wrongly_stretched(op):
    """The designs for which the oracle refuses the pool's results, stretched. Also how many there were."""
    spec, wrong, count = load_specs([])[op], [], 0
    dtype = DTYPES["float32"] if DTYPES["float32"] in spec.dtypes else spec.dtypes[0]
    generator = CaseGenerator(spec, dtype, Kernel(op=op), "quick", 0)
    for design in (each.wanted[-1] for each in choosing.Chooser(generator).cases() if each.wanted):
        if design.roles and design.large.cost < 2**17 and (found := pool_of(design, may_choose_data=True)):
            pool, count = found[0], count + 1
            forms = [*design.stretch.outputs, *(design.stretch.operands[at] for at in pool.call.program.written)]
            pairs = zip(best_results(pool).items(), forms, strict=False)
            got = {slot: enlarged(best, form) for (slot, best), form in pairs}
            if not all(compare(x, got[x.slot]).conforms for x in built_whole(design, pool).evaluation.results):
                wrong.append(design.large.shapes)
    return wrong, count


@pytest.fixture
def tiny(small, monkeypatch):
    monkeypatch.setattr(maps, "LIMITS", (2**13,))
    monkeypatch.setattr(choosing, "_POOL_OF_A_SIDE", 64)
    monkeypatch.setattr(choosing, "FULL_SIZES", ())
    monkeypatch.setattr("opconform.conformance.large.design._POOL", 512)


FOLLOWED = ["cumulative_sum", "argmin", "scatter_nd_add", "silu_and_mul", "embedding_backward"]


@pytest.mark.parametrize("op", FOLLOWED)
def test_the_oracle_gives_the_pools_results_for_the_whole_case(tiny, op):
    wrong, count = wrongly_stretched(op)
    assert (wrong, count > 0) == ([], True)


@pytest.mark.slow
def test_that_holds_for_every_op_with_more_than_elements_to_follow(tiny):
    specs = load_specs([])
    ops = [op for op, spec in specs.items() if not op.endswith("_backward") and not spec.is_pointwise(spec.dtypes[-1])]
    ops += [f"{op}_backward" for op in ("take", "conv1d", "max_pool2d", "linear", "layer_norm", "rope", "max", "sort")]
    assert {op: wrong for op in ops if (wrong := wrongly_stretched(op)[0])} == {}


@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("x / x.shape[0]", "results depend on its length"),
        ("x + astype(arange(n), x.dtype)", "results depend on the positions along it"),
        ("x[1:] - x[:-1]", "results depend on the positions along it"),
        ("x - mean(x)", "each term along it changes the mean"),
        ("sort(x)", "results depend on the positions along it"),
    ],
)
def test_a_dimension_whose_length_or_positions_matter_is_not_stretched(project, formula, reason):
    project.write("f.yaml", f"op: f\noperands: {{x: [n]}}\ndtypes: [float32]\nformula: {formula}")
    spec = load_specs([project.folder / "f.yaml"])["f"]
    chooser = choosing.Chooser(CaseGenerator(spec, DTYPES["float32"], Kernel(op="f", contiguous=True), "quick", 0))
    assert (list(chooser.cases()), list(chooser.notes())) == ([], [f"no case passes 2^31 along [n], since {reason}"])
