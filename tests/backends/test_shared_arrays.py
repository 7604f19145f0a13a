"""Operands that share an array or a buffer, and `out` in other layouts: in a worker, saved, and in a script."""

import msgspec
import numpy as np
import pytest
from opconform.backends.calls import Operand, Out
from opconform.backends.worker.client import Client
from opconform.conformance.checking.judge import Judge
from opconform.conformance.generation.calling import make_call
from opconform.conformance.results.model import BackendInfo, Cell, Failure
from opconform.conformance.results.reproducer import script_data, script_runtime
from opconform.conformance.results.saved import from_json, load_call, save_call, to_json
from opconform.conformance.results.wording import input_lines
from opconform.oracle.evaluation import Evaluation
from opconform.spec.dtypes import FLOAT32
from opconform.spec.errors import UsageError
from opconform.spec.loading.registry import builtin_specs, load_specs
from opconform.spec.relaxations import Relaxations

SPECS = """
op: blend
operands: {q: [m, n], k: [m, n], v: [m, n]}
dtypes: [float32]
formula: q * k + v
---
op: both
operands: {x: [m, n], y: [m, n]}
dtypes: [float32]
formula: "return x + y, x - y"
"""
# Each is written so that it runs on NumPy's arrays and on torch's.
KERNELS = """
def view(x, shape, steps):
    if ARRAYS == "torch":
        return x.as_strided(shape, steps)
    return np.lib.stride_tricks.as_strided(x, shape, [4 * step for step in steps])
def address(x):
    return x.data_ptr() if ARRAYS == "torch" else x.ctypes.data

def blend(q, k, v):
    return q * k + v
def skips_a_repeat(q, k, v):
    return q * k + (q if k is v else v)
def takes_neighbours_for_one(q, k, v):
    return q * (q if 0 < address(k) - address(q) < 64 else k) + v
def changes_a_sibling(q, k, v):
    result = q * k + v
    v[0, 0] = 0
    return result
def writes_between_siblings(q, k, v):
    view(v, (4,), (1,))[3] = 0
    return q * k + v
def returns_a_sibling(q, k, v):
    return k

def subtract(x, y, out):
    out[...] = x - y
def takes_out_for_dense(x, y, out):
    view(out, out.shape, (3, 1))[...] = x - y
def fills_out_first(x, y, out):
    out[...] = x
    out -= y
def ignores_out(x, y, out):
    return x - y
def has_no_out(x, y):
    return x - y

def both(x, y, out):
    out[0][...], out[1][...] = x + y, x - y
def one_after_the_other(x, y, out):
    out[0][...] = x + y
    out[1][...] = x - y

OPS = {"q": "blend", "x": "subtract"}
KERNELS = {
    name: {"op": "both" if name in ("both", "one_after_the_other") else OPS[f.__code__.co_varnames[0]]}
    for name, f in list(globals().items())
    if hasattr(f, "__code__") and name not in ("view", "address")
}
"""
A, B, C = (np.arange(n, n + 6, dtype=np.float32).reshape(2, 3) ** 2 for n in (1, 11, 21))
DENSE, FUSED = (3, 1), (10, 1)
SEPARATE = Operand(A, DENSE), Operand(B, DENSE)
REPEATED = *SEPARATE, Operand(B, DENSE, same_as=1)
ALL_ONE = SEPARATE[0], Operand(A, DENSE, same_as=0), Operand(A, DENSE, same_as=1)
SIBLINGS = Operand(A, FUSED, 1), Operand(B, FUSED, beside=(0, 3)), Operand(C, FUSED, beside=(0, 6))
SIBLING_TWICE = *SIBLINGS[:2], Operand(B, FUSED, same_as=1)
PADDED, INTO_X, INTO_Y = Out((5, 1), 1), Out(DENSE, same_as=0), Out(DENSE, same_as=1)


@pytest.fixture(scope="module", params=["numpy", pytest.param("torch", marks=pytest.mark.frameworks)])
def bench(request, tmp_path_factory):
    """The kernels' file, and a judge for each of them."""
    folder = tmp_path_factory.mktemp("kernels")
    (folder / "ops.yaml").write_text(SPECS)
    (file := folder / "kernels.py").write_text(f"import numpy as np\nARRAYS = {request.param!r}\n{KERNELS}")
    specs = load_specs([folder / "ops.yaml"])
    client = Client(str(file), specs.signatures(), settings={}, timeout=20)
    yield file, {x.name: Judge(client, at, specs[x.op]) for at, x in enumerate(client.description.kernels)}
    client.close()


def call_of(spec, operands, outs=(), repeats=1):
    evaluation = Evaluation(spec, FLOAT32, [x.values for x in operands], spec.defaults, repeats=repeats)
    return make_call(evaluation, operands, 0, outs)


@pytest.mark.parametrize(
    ("name", "operands", "outs"),
    [
        *(("blend", operands, ()) for operands in (REPEATED, ALL_ONE, SIBLINGS, SIBLING_TWICE)),
        *(("subtract", SEPARATE, (out,)) for out in (PADDED, Out((-1, -2)), INTO_X, INTO_Y)),
        ("subtract", ALL_ONE[:2], (INTO_Y,)),
        ("has_no_out", SEPARATE, (INTO_X,)),
        ("both", SEPARATE, (INTO_Y, PADDED)),
    ],
)
def test_a_correct_kernel_passes(bench, name, operands, outs):
    judge = bench[1][name]
    assert judge.replay([call_of(judge.spec, operands, outs)] * 2, intermittent=False) == []


@pytest.mark.parametrize(
    ("name", "operands", "outs", "check", "words"),
    [
        ("skips_a_repeat", REPEATED, (), "value", "v = k  (the same array)"),
        ("takes_neighbours_for_one", SIBLINGS, (), "value", "in the buffer of q, 3 element(s) past its start"),
        ("changes_a_sibling", SIBLINGS, (), "input_changed", "the input v was changed"),
        ("writes_between_siblings", SIBLINGS, (), "guard", "memory outside the elements of q"),
        ("returns_a_sibling", SIBLINGS, (), "aliasing", "shares memory with the input k"),
        ("takes_out_for_dense", SEPARATE, (PADDED,), "guard", "out: float32[2, 3], strides (5, 1) in elements, 1 "),
        ("fills_out_first", SEPARATE, (INTO_Y,), "value", "out = y  (the same array)"),
        ("ignores_out", SEPARATE, (INTO_X,), "in_place", "did not write out"),
        ("one_after_the_other", SEPARATE, (INTO_X, Out(DENSE)), "value", "out[0] = x  (the same array)"),
    ],
)
def test_a_fault_is_caught_saved_and_reproduced(bench, project, name, operands, outs, check, words):
    file, judges = bench
    judge, op = judges[name], judges[name].spec.name

    def failure_on(call):
        return judge.failure(*judge.replay([call], False, lambda kind: kind.check == check)[:1])

    failure = from_json(to_json(failure_on(call_of(judge.spec, operands, outs))), Failure)
    assert words in "\n".join([*input_lines(failure), failure.message])
    assert failure_on(load_call(failure.calls[0], judge.spec, judge.relaxations)).message == failure.message
    if "torch" in file.read_text().splitlines()[1] and check != "guard":  # Each script takes seconds to import it.
        return
    cell = Cell(backend=str(file), op=op, dtype="float32", mode=judge.kernel.mode, verdict="fail")
    for kernel, status in ((name, 1), (op, 0)):
        data = script_data(cell, msgspec.structs.replace(failure, kernel=kernel), BackendInfo(name=str(file)), False)
        done = project.python(project.write("script.py", data + script_runtime()))
        assert (done.returncode, "FAILS" in done.stderr) == (status, bool(status)), done.stderr


def test_calls_in_a_row_do_not_write_into_their_inputs():
    assert call_of(builtin_specs()["subtract"], SEPARATE, (INTO_X,), repeats=2).outs == ()


@pytest.mark.parametrize(
    ("second", "outs"),
    [
        (Operand(B, FUSED, beside=(1, 3)), ()),
        (Operand(B, (-10, 1), beside=(0, 3)), ()),
        (SEPARATE[1], (Out((1,)),)),
        (SEPARATE[1], (Out(DENSE, same_as=2),)),
        (SEPARATE[1], (PADDED, PADDED)),
    ],
)
def test_an_impossible_saved_layout_is_refused(second, outs):
    spec = builtin_specs()["subtract"]
    with pytest.raises(UsageError, match="damaged"):
        load_call(save_call(call_of(spec, (SIBLINGS[0], second), outs)), spec, Relaxations())


def test_screening_counts_each_call(bench):
    judge = bench[1]["has_no_out"]
    calls = [call_of(judge.spec, SEPARATE), call_of(judge.spec, (Operand(A[0], (1,)), Operand(B[0], (1,))))]
    assert judge.screen(calls, judge.observe(calls), lambda *_: None).counts == {0: (6, 6), 1: (3, 3)}
