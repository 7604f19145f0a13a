"""The numba backend's programs and modes. They share one process, in which its run-time library compiles once."""

import gc
import itertools
import sys
import tracemalloc

import mpmath
import numpy as np
import pytest
from opconform.backends.codegen.planning import plan
from opconform.backends.numba_cpu import periodic, scalars
from opconform.backends.numba_cpu.backend import NumbaBackend
from opconform.backends.numba_cpu.formulas import ELEMENTWISE
from opconform.backends.numpy_cpu.backend import NumpyBackend
from opconform.backends.protocol import Kernel, Signature
from opconform.spec.dtypes import DTYPES, FLOAT32, INT64
from opconform.spec.literals import to_array
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.program import Input, Node, Program

STRICT_MODES = ("eager", "graph", "fused")
LOOP = "while count > 0:\n    x = x + y\n    count = count - 1\nreturn x"


def builtin(op, **attrs):
    return builtin_specs()[op].formula.program(FLOAT32, attrs)


def formula(code):
    """Of the float32 tensors x, y and v, the number s, and the int32 tensors count and ids."""
    return builtin("random_program", variant=code)


def operands(**chosen):
    x, y, v = np.random.default_rng(0).integers(-4, 5, (3, 3, 4)).astype(np.float32)
    usual = {"x": x[::-1], "y": np.asfortranarray(y), "v": v[:, ::-1], "s": 2.0}
    return [*(usual | {"count": np.array(3, np.int32), "ids": np.array([2, 0, 2], np.int32)} | chosen).values()]


def compiled(program, mode, threads=1):
    backend = NumbaBackend()
    backend.settings["threads"] = threads
    return backend.compile(program, Kernel(op="", mode=mode))


def traced(function):
    """The bytes that a call leaves allocated, and the most that it held."""
    tracemalloc.start()
    try:
        function()
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def test_each_op_is_declared_in_its_modes():
    ops = {name: Signature((), {}, False, is_reduction=name == "sum") for name in ("add", "sum", "softplus")}
    ops |= {name: Signature((), {}, False, True, uses) for name, uses in (("ours", ["add"]), ("other", ["softplus"]))}
    strict = [Kernel(op=op, mode=mode) for op in ("add", "sum", "ours") for mode in STRICT_MODES]
    narrow = [Kernel(op=op, mode="low_precision", dtypes=["float32"]) for op in ("sum", "ours")]
    assert sorted(NumbaBackend().kernels(ops), key=repr) == sorted(strict + narrow, key=repr)


@pytest.mark.parametrize(
    "code",
    [
        LOOP,
        "old = v * x; v += y; scatter_add(v, ids, v); return old + v, v",
        "if sum(x) < s:\n    x = y\nreturn x",
        "x[::-2, None, 1:], take(x, ids, -1), concat([x, y.T.T], -1), reshape(y, -1, 2), sum(x + y[0], 0)",
        "a = csr_from_dense(x); return a, csr_to_dense(a), csr_matvec(a, y[0]), csr_sum(a, 0), csr_sum(a)",
        "tensor_summary('before', v, count); v += y; histogram_summary('after', v, 7)",
    ],
)
@pytest.mark.slow
def test_programs_agree_with_numpy(code):
    program, expected_inputs = formula(code), operands()
    expected = NumpyBackend().compile(program, Kernel(op=""))(*expected_inputs)
    for mode in ("eager", "fused"):
        inputs = operands()
        np.testing.assert_equal((compiled(program, mode)(*inputs), inputs), (expected, expected_inputs))


def test_a_fused_read_does_not_wait_past_a_write_to_the_same_array():
    both = np.ones((3, 4), np.float32)
    (result,) = compiled(formula("old = x + y; v += y; return old + y"), "fused")(*operands(x=both, y=both + 1, v=both))
    assert (result == 5).all()


@pytest.mark.parametrize(
    ("code", "chosen"),
    [
        ("x + y", {"y": np.ones(3, np.float32)}),
        ("assign_add(v, x + y)", {"x": np.ones(4, np.float32), "y": np.ones((), np.float32)}),
        ("scatter_add(v, ids, x)", {"ids": np.array([0, 1, 3], np.int32)}),
        ("scatter_add(v, ids, x)", {"ids": np.array([0, 1], np.int32)}),
        ("take(x, ids)", {"ids": np.array([-1], np.int32)}),
        ("reshape(x, 5, -1)", {}),
        ("concat([x, y.T])", {}),
        ("sum(x, 2)", {}),
        ("csr_matvec(csr_from_dense(x), y)", {}),
        ("if x < s:\n    x = y\nreturn x", {}),
        ("x + y", {"y": np.ones((3, 4), np.int8)}),
    ],
)
def test_invalid_input_raises_and_writes_nothing(code, chosen):
    inputs = operands(**chosen)
    with pytest.raises((ValueError, IndexError, TypeError)):
        compiled(formula(code), "fused")(*inputs)
    np.testing.assert_equal(inputs, operands(**chosen))


@pytest.mark.parametrize(
    ("indptr", "indices"),
    [([0, 9, 2], [0, 1]), ([1, 1, 2], [0, 1]), ([0, 2], [0, 1]), ([0, 1, 2], [0, 3]), ([0, 2, 2], [1, 1])],
)
def test_malformed_csr_raises(indptr, indices):
    with pytest.raises((ValueError, IndexError)):
        compiled(builtin("csr_make"), "eager")(np.array(indptr), np.array(indices), np.ones(2, np.float32), (2, 3))


def test_graph_runs_no_python_inside_a_loop():
    def python_events(mode, iterations):
        run, inputs, events = compiled(formula(LOOP), mode), operands(count=np.array(iterations, np.int32)), []
        run(*inputs)
        gc.collect()  # A collection during the call would run Python callbacks.
        sys.setprofile(lambda *event: events.append(event[1]))
        try:
            run(*inputs)
        finally:
            sys.setprofile(None)
        return len(events)

    assert python_events("graph", 50) == python_events("graph", 1)
    assert python_events("eager", 50) > python_events("eager", 1)


def test_fused_sum_chain_is_two_loops_and_allocates_only_its_output():
    program, x = builtin("fused_sum_chain"), np.ones(1 << 18, np.float32)
    stages = plan(program, ELEMENTWISE, ["sum"]).stages
    assert [stage.node.op for stage in stages if stage.node.op != "constant"] == ["sum", "add"]
    fused, graph = compiled(program, "fused"), compiled(program, "graph")
    assert traced(lambda: fused(x, x, x))[1] < 1.2 * x.nbytes
    assert 2 * x.nbytes < traced(lambda: graph(x, x, x))[1] < 3.2 * x.nbytes


def test_no_memory_is_lost_in_a_loop_or_to_an_error():
    x = np.ones((3, 1 << 17), np.float32)  # Large enough that the interpreter's own caches do not count.
    run = compiled(formula(LOOP), "graph")
    left, peak = traced(lambda: run(*operands(x=x, y=x, count=np.array(50, np.int32))))
    assert left < x.nbytes / 10 and peak < 3 * x.nbytes
    failing = compiled(formula("tensor_summary('x', x, 0); return (x + x) + y"), "eager")

    def fail():
        with pytest.raises(ValueError, match="broadcast"):
            failing(*operands(x=x))

    assert traced(fail)[0] < x.nbytes / 10


def test_low_precision_rounds_intermediates_and_accumulators_to_float16():
    x = np.full((3, 4), 1 + 2**-12, np.float32)
    program, inputs = formula("(x + y) + y, sum(v)"), operands(x=x, y=0 * x, v=np.ones(4096, np.float32))
    np.testing.assert_equal(compiled(program, "fused")(*inputs), (x, 4096))
    np.testing.assert_equal(compiled(program, "low_precision")(*inputs), (np.ones_like(x), 2048))


def test_only_large_calls_are_split_over_threads():
    def total(length, threads):
        # Each 1 is lost beside 2^53, unless the two meet first in a thread of their own.
        x = np.zeros(length)
        x[[0, length // 2, -1]] = 2**53, 1, 1
        return compiled(builtin_specs()["sum"].program(["float64"], {}), "eager", threads)(x)[0] - 2**53

    assert (total(1 << 15, 2), total(1 << 17, 1), total(1 << 17, 2)) == (0, 0, 2)


@pytest.mark.parametrize("op", ["sum", "max", "argmin"])
@pytest.mark.parametrize(("shape", "axis"), [((41, 2500), 0), ((2, 4001, 9), 1), ((5, 7, 2100), 1), ((3, 30000), 0)])
def test_columns_fold_across_chunks_and_threads(op, shape, axis):
    x = np.random.default_rng(0).integers(-999, -1, shape).astype(np.float32)
    (result,) = compiled(builtin_specs()[op].program(["float32"], {"axis": axis}), "eager", threads=3)(x)
    np.testing.assert_array_equal(result, getattr(np, op)(x, axis))


def single(op, *inputs, threads=1, **attrs):
    return compiled(builtin_specs()[op].program([x.dtype.name for x in inputs], attrs), "eager", threads)(*inputs)[0]


@pytest.mark.parametrize("op", ["sum", "max", "argmin"])
@pytest.mark.parametrize("shape", [(3, 1, 5), (9, 33, 20), (2, 17, 2100)])
def test_folds_take_any_axes_in_any_layout(op, shape):
    whole = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
    views = [whole.transpose(order) for order in itertools.permutations(range(3))]
    views += [whole[::-1, :, ::2].T, np.broadcast_to(whole[:, :1], shape)]
    axes = [None, 0, 1, -1] if op == "argmin" else [None, 0, 1, -1, (0, 1), (0, 2), (2, 1), ()]
    for x, axis, (keepdims, threads) in itertools.product(views, axes, [(False, 1), (True, 3)]):
        result = single(op, x, threads=threads, axis=axis, keepdims=keepdims)
        np.testing.assert_array_equal(result, getattr(np, op)(x, axis, keepdims=keepdims), strict=True)


@pytest.mark.parametrize("op", ["max", "argmin"])
@pytest.mark.parametrize(
    ("usual", "first", "second"),
    [(0, np.nan, np.nan), (0, -np.inf, np.nan), (0, np.nan, np.inf), (1, 0.0, -0.0), (np.inf,) * 3, (-np.inf,) * 3],
)
def test_nan_and_the_first_of_ties_win_in_any_lane_or_chunk(op, usual, first, second):
    places = np.array([*itertools.combinations([0, 1, 15, 16, 31, 32, 33, 2047, 2048, 2080, 4098, 4099], 2)])
    x = np.full((len(places), 4100), usual, np.float32)
    np.put_along_axis(x, places, [[first, second]], 1)
    for laid_out in (x, np.asfortranarray(x)):
        np.testing.assert_array_equal(single(op, laid_out, axis=1), getattr(np, op)(x, 1))


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize(
    ("rows", "inner", "columns"),
    [(13, 515, 545), (7, 3, 2200), (1, 2100, 2100), (300, 70, 1), (1, 140000, 1), (6, 1, 32)],
)
def test_matmul_crosses_tiles_blocks_and_threads_in_any_layout(dtype, rows, inner, columns):
    def layouts(*shape):
        dense = np.random.default_rng(0).integers(-9, 9, shape, np.int8).astype(dtype)
        return (
            dense,
            np.swapaxes(np.swapaxes(dense, -1, -2).copy(), -1, -2),
            dense[..., ::-1, ::-1].copy()[..., ::-1, ::-1],
        )

    lefts, rights = layouts(2, rows, inner), layouts(inner, columns)
    expected = (lefts[0].astype(np.float32) @ rights[0].astype(np.float32)).astype(np.int64).astype(dtype)
    for x, y in itertools.product(lefts, rights):
        np.testing.assert_array_equal(single("matmul", x, y, threads=3), expected, strict=True)


def test_an_infinity_stays_in_its_row_and_column_of_a_product():
    x, y = np.ones((7, 300), np.float32), np.ones((300, 35), np.float32)
    x[6, 0], y[299, 34] = np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(single("matmul", x, y), (x[:, :, None] * y).sum(1))


@pytest.mark.parametrize(
    ("op", "shapes", "attrs"),
    [
        ("max", [(3, 0)], {"axis": 1}),
        ("argmax", [(2, 2)], {"axis": (0, 1)}),
        ("cumulative_sum", [(2, 2)], {"axis": None}),
        ("matmul", [(2, 3), (2, 3)], {}),
        ("matmul", [(), (1,)], {}),
        ("matmul", [(2, 1, 1), (3, 1, 1)], {}),
    ],
)
def test_axes_that_do_not_fit_raise(op, shapes, attrs):
    run = compiled(builtin_specs()[op].program(["float32"] * len(shapes), attrs), "eager")
    with pytest.raises(ValueError):
        run(*(np.ones(shape, np.float32) for shape in shapes))


def test_range_reduction_holds_at_every_exponent():
    sizes = np.ldexp(np.random.default_rng(0).uniform(-1, 1, 1000), np.arange(25, 1025))
    with mpmath.workprec(100):
        for x in [*sizes.tolist(), 6381956970095103 * 2.0**797, sys.float_info.max]:
            results = periodic.sine(x, 0), periodic.sine(x, 1), periodic.tangent(x)
            for result, true in zip(results, (mpmath.sin(x), mpmath.cos(x), mpmath.tan(x)), strict=True):
                assert abs(result - true) < 3 * np.spacing(abs(float(true))), x


def test_a_second_process_compiles_nothing(project):
    compiled(builtin("fused_sum_chain"), "fused")
    script = """
from numba.core import event
with event.install_recorder("numba:run_pass") as passes:
    from opconform.backends.numba_cpu.executable import Executable
    from opconform.spec.program import Program
    Executable(Program.parse(__import__("sys").argv[1]), "fused", 1)
print(len(passes.buffer))
"""
    assert project.python("-c", script, builtin("fused_sum_chain").text).stdout == "0\n"


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_tie_of_a_small_float_converts(name):
    dtype, bits = DTYPES[name].numpy, DTYPES[name].unsigned
    sizes = np.arange(2 ** (DTYPES[name].bits - 1), dtype=bits).view(dtype).astype(np.float32)
    sizes = sizes[np.isfinite(sizes)]
    ties = sizes + np.diff(sizes, append=sizes[-1:]) / 2
    values = np.concatenate([sizes, ties, np.nextafter(ties, np.float32(0)), -np.nextafter(ties, np.float32(np.inf))])
    convert = getattr(scalars, f"to_{name}")
    assert [convert(value) for value in values] == values.astype(dtype).view(bits).tolist()


def test_fused_integers_wrap():
    program = builtin_specs()["random_program"].formula.program(INT64, {"variant": "x + y > x, x * x < x - x"})
    x, y = np.array([INT64.max, 3 << 30]), np.array([1, 1])
    wrapped = compiled(program, "fused")(*operands(x=x, y=y, v=y, s=1))
    np.testing.assert_equal(wrapped, ([False, True], [False, True]))


def test_a_long_integer_is_rounded_once():
    ties = [sign * ((257 << shift) + nudge) for sign in (1, -1) for shift in (20, 54) for nudge in (-1, 0, 1)]
    node = Node("astype", ("x",), "y", "int64", (("to", "bfloat16"),), result_dtype="bfloat16")
    (result,) = compiled(Program((Input("x", "int64"),), (node,), ("y",)), "eager")(np.array(ties))
    assert result.tobytes() == to_array(ties, DTYPES["bfloat16"]).tobytes()


def test_a_ratio_is_pythons():
    pairs = [*np.random.default_rng(0).integers(-(2**63), 2**63, (300, 2)).tolist(), (1, 3), (-(2**63), 7)]
    assert [scalars.exact_ratio(x, y) for x, y in pairs] == [x / y for x, y in pairs]
