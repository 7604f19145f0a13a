"""The adapters. Their cells are checked by the gate; these tests cover what a cell's verdict cannot show."""

import sys
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from opconform.backends.loading import apply_settings, load_backend
from opconform.backends.numpy_cpu.backend import NumpyBackend
from opconform.backends.protocol import Kernel, Signature
from opconform.oracle import assert_conforms
from opconform.spec.dtypes import DTYPES, FLOAT32
from opconform.spec.errors import BackendUnavailable, UsageError
from opconform.spec.loading.registry import builtin_specs

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("frameworks")]
SPECS = builtin_specs()
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def adapter(name):
    pytest.importorskip(name.rpartition(":")[2])
    return load_backend(name)[0]


def compiled(backend, op, mode="eager", dtype="float32", scalar=None, **attrs):
    spec = SPECS[op]
    attrs = {**spec.defaults, **attrs}
    if spec.formula:
        program = spec.formula.program(DTYPES[dtype], attrs)
    else:
        program = spec.program([dtype] * len(spec.inputs), attrs, scalar)
    return backend.compile(program, Kernel(op=op, name=op, mode=mode))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("torch", "eager"),
        ("jax", "eager"),
        ("jax", "fused"),
        ("array-api:numpy", "eager"),
        ("array-api:array_api_strict", "eager"),
    ],
)
@pytest.mark.parametrize(
    ("op", "variant", "inputs"),
    [
        ("rearranging", "slicing", (X, X[0].T, np.array([2, 0]))),
        ("rearranging", "transposing", (X, X[0].T, np.array([1]))),
        ("rearranging", "joining", (X, X[0].T, np.array([1]))),
        ("write_order", "slice_then_write", (X, X + 1, X + 2)),
        ("write_order", "swap", (X, X + 1, X + 2)),
        ("while_loop", "nested", (X, X + 1, np.array(3, np.int32))),
        ("if_else", "keeping", (X, X + 1, X[0, 0, 2, ...], X[0, 0, 1, ...])),
        ("if_else", "writing", (X, X + 1, X[0, 0, 0, ...], X[0, 0, 1, ...])),
    ],
)
def test_the_written_function_means_what_the_program_does(name, mode, op, variant, inputs):
    seen = []
    for backend, its_mode in ((NumpyBackend(), "eager"), (adapter(name), mode)):
        arrays = [x.copy() for x in inputs]
        outputs = compiled(backend, op, its_mode, variant=variant)(*arrays)
        seen.append([np.asarray(x).tolist() for x in (*outputs, *arrays)])
    assert seen[0] == seen[1]


@pytest.mark.parametrize(
    ("name", "mode"),
    [("torch", "eager"), ("jax", "fused"), ("array-api:numpy", "eager"), ("array-api:array_api_strict", "eager")],
)
def test_a_formula_may_pad_window_broadcast_gather_and_sort(name, mode):
    code = """
patches = windows(pad(x, ((1, 0), (2, 1)), 7), (2, 3), (2, 1), (1, 2))
values, ids = top_k(x % 5 + x / 32, 2, 1)
ties = argsort(x // 2, -1, descending=True, stable=True)
return patches, broadcast_to(x[:, :1], (2, 2, 5, 4)), take_along_axis(x, ids, 1), values, ties
"""
    program = formula_on_x(code)
    expected = NumpyBackend().compile(program, Kernel(op="mine"))(X)
    found = adapter(name).compile(program, Kernel(op="mine", name="mine", mode=mode))(X)
    assert [(y.dtype, y.tolist()) for y in found] == [(y.dtype, y.tolist()) for y in expected]


def formula_on_x(code):
    return replace(SPECS["relu"].formula, texts={"": code}, any_zero_sign=False).program(FLOAT32, {})


@cache
def signatures():
    return {name: Signature(**fields) for name, fields in SPECS.signatures().items()}


def kernels_of(backend, op):
    return [kernel for kernel in backend.kernels(signatures()) if kernel.op == op]


NO_EXAMPLE_FITS = ("quantize", "dequantize", "scaled_matmul", "int4_matmul")
"""PyTorch takes only some of their shapes and formats."""


@pytest.mark.parametrize("name", ["torch", "jax", "array-api:array_api_strict"])
def test_each_own_function_conforms_on_the_inputs_of_its_specs_examples(name):
    """They hold several outputs, lists of operands, implied attributes, uneven padding and masks."""
    backend, checked = adapter(name), set()
    for kernel in backend.kernels(signatures()):
        if kernel.name in ("", backend.autograd) or kernel.name.startswith("compiled") or kernel.without or kernel.dims:
            continue
        spec = SPECS[kernel.op]
        for example in spec.examples[FLOAT32]:
            attrs = {**spec.defaults, **example.attrs, **kernel.attrs}
            program = spec.formula.program(FLOAT32, attrs)
            try:
                found = backend.compile(program, kernel)(*map(np.copy, example.inputs))
            except NotImplementedError:
                continue
            inputs = [list(example.inputs[: program.listed])] if program.listed else example.inputs
            result = found if found[1:] or program.returns_list else found[0]
            assert_conforms(kernel.op, inputs, result, allow_inconclusive=True, **attrs)
            checked.add(kernel.op)
    assert checked == {*backend.composites} - {*NO_EXAMPLE_FITS}


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_an_own_function_updates_the_running_statistics_also_without_its_optional_operands(name):
    backend = adapter(name)
    (kernel,) = [kernel for kernel in kernels_of(backend, "batch_norm") if kernel.without]
    program = SPECS["batch_norm"].formula.program(FLOAT32, {"training": True, "momentum": 0.5, "eps": 3.0})
    mean, var, unread = np.float32([4]), np.float32([6]), np.float32([np.nan])
    (y,) = backend.compile(program, kernel)(np.float32([[1], [3]]), mean, var, unread, unread)
    assert (y.tolist(), mean.tolist(), var.tolist()) == ([[-0.5], [0.5]], [3], [4])


def differentiated(name, op, inputs, upstream, **attrs):
    """The gradients that the library's autograd gives, once the oracle has accepted them."""
    backend, spec = adapter(name), SPECS[f"{op}_backward"]
    (kernel,) = kernels_of(backend, spec.name)
    attrs, dtype = {**attrs, **kernel.attrs}, DTYPES[upstream.dtype.name]
    program = spec.formula.program(dtype, spec.defaults | attrs)
    found = backend.compile(program, kernel)(*inputs, upstream)
    given = [inputs[: program.listed]] if program.listed else inputs
    assert_conforms(spec.name, [upstream, *given], found if found[1:] else found[0], allows=kernel.allows, **attrs)
    return found


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize("name", ["torch", "jax"])
@pytest.mark.parametrize(
    ("op", "shapes", "attrs", "count"),
    [
        ("divide", [(3, 1), (4,), (3, 4)], {}, 2),
        ("var", [(3, 5), (3,)], {"axis": 1, "correction": 1}, 1),
        ("layer_norm", [(3, 8), (8,), (8,), (3, 8)], {}, 3),
        ("top_k", [(3, 5), (3, 2)], {"k": 2}, 1),
        ("stack", [(3,)] * 6 + [(2, 3)], {}, 2),
    ],
)
def test_a_backward_op_runs_through_the_librarys_autograd(name, op, shapes, attrs, count):
    *inputs, upstream = normal(*shapes)
    assert len(differentiated(name, op, inputs, upstream, **attrs)) == count


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_an_array_that_is_passed_twice_has_two_gradients(name):
    x = np.float32([2, 3])
    assert [y.tolist() for y in differentiated(name, "subtract", [x, x], x)] == [[2, 3], [-2, -3]]


def test_a_backward_op_leaves_the_running_statistics_alone():
    x, mean, weight, bias, upstream = normal((4, 3), (3,), (3,), (3,), (4, 3))
    var = np.ones_like(mean)
    assert len(differentiated("torch", "batch_norm", [x, mean, var, weight, bias], upstream, training=True)) == 3
    assert var.tolist() == [1, 1, 1]


@pytest.mark.parametrize("name", ["torch", "jax"])
@pytest.mark.parametrize("op", ["softplus", "log_sigmoid"])
def test_both_ways_to_the_gradient_of_softplus_conform(name, op):
    """PyTorch takes a sigmoid, and JAX the exponential of x less the rounded result."""
    x = np.linspace(-19, 19, 305, dtype=np.float32)
    differentiated(name, op, [x], np.full_like(x, 3))


@pytest.mark.parametrize(
    ("name", "offered"), [("torch", {"torch.autograd.grad"}), ("jax", {"jax.vjp"}), ("array-api:numpy", set())]
)
def test_no_derived_program_is_run_op_by_op(name, offered):
    kernels = [kernel for kernel in adapter(name).kernels(signatures()) if signatures()[kernel.op].upstream]
    assert {kernel.name for kernel in kernels} == offered
    assert "rope_backward" not in {kernel.op for kernel in kernels}  # No library has a function for rope.


def test_an_exact_op_has_only_the_librarys_function_which_fused_compiles():
    backend = adapter("jax")
    eager, fused = kernels_of(backend, "nonzero")
    assert [(x.name, x.mode) for x in (eager, fused)] == [("xp.nonzero", "eager"), ("compiled xp.nonzero", "fused")]
    program, x = SPECS["nonzero"].formula.program(FLOAT32, {"rank": 1}), np.float32([0, 2, 3])
    assert [y.tolist() for y in backend.compile(program, eager)(x)] == [[1, 2]]
    for kernel in (fused, replace(fused, name="nonzero")):  # The second is the formula, as a user's own would be.
        with pytest.raises(NotImplementedError):
            backend.compile(program, kernel)(x)


def test_a_function_that_an_old_module_lacks_is_spelt_op_by_op(monkeypatch):
    monkeypatch.setitem(sys.modules, "old", SimpleNamespace(**{k: v for k, v in vars(np).items() if k != "unstack"}))
    backend = load_backend("array-api:old")[0]
    assert [[kernel.name for kernel in kernels_of(backend, op)] for op in ("unstack", "stack")] == [[""], ["xp.stack"]]


@pytest.mark.parametrize("name", ["torch", "jax", "array-api:numpy"])
def test_each_offered_dtype_is_one_that_the_library_converts(name):
    backend = adapter(name)
    for dtype in kernels_of(backend, "astype")[0].dtypes:
        x = np.ones(1, DTYPES[dtype].numpy)
        program = SPECS["astype"].program([dtype], {"dtype": "complex64" if "complex" in dtype else "float32"})
        assert backend.compile(program, Kernel(op="astype", name="astype"))(x)[0].tolist() == [1], dtype


def test_strides_reach_torch_where_it_can_express_them():
    backend = adapter("torch")
    stepped = backend.to_tensor(X.T[::2], False)
    assert (stepped.stride(), stepped.data_ptr()) == ((2, 4, 12), X.ctypes.data)
    assert backend.to_tensor(X.T[::-1], False).stride() == (1, 4, 12)


def test_a_write_reaches_an_array_that_torch_cannot_view():
    ref = np.arange(3, dtype=DTYPES["bfloat16"].numpy)
    compiled(adapter("torch"), "assign_add", dtype="bfloat16", scalar=1)(ref[::-1], 2.0)
    assert ref.tolist() == [2, 3, 4]


def test_torch_compile_never_falls_back_to_eager(monkeypatch):
    backend, torch, graphs = adapter("torch"), pytest.importorskip("torch"), []
    real = torch.compile

    def counting(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda function, **options: real(function, backend=counting, **options))
    negative = compiled(backend, "negative", "fused")
    for rank in range(12):  # Each rank is a compilation, and PyTorch stops at 8 by default.
        negative(np.ones((1,) * rank, FLOAT32.numpy))
    assert len(graphs) == 12


@pytest.mark.parametrize(
    ("name", "op", "dtype", "reason"),
    [
        ("torch", "remainder", "uint16", "not implemented for 'UInt16'"),
        ("jax", "rint", "int32", "converts integers to floats"),
        ("array-api:array_api_strict", "add", "float16", "has no float16"),
    ],
)
def test_what_a_library_lacks_is_declined(name, op, dtype, reason):
    with pytest.raises(NotImplementedError, match=reason):
        compiled(adapter(name), op, dtype=dtype)(*[np.ones(2, dtype)] * len(SPECS[op].inputs))


def test_a_sparse_result_is_declined_under_torch_compile():
    with pytest.raises(NotImplementedError, match="sparse"):
        compiled(adapter("torch"), "csr_from_dense", "fused")(X[0])


def test_what_the_adapter_declines_is_declined_under_torch_compile_too():
    with pytest.raises(NotImplementedError, match=r"^torch\.cumsum and torch\.cumprod have no initial value$"):
        compiled(adapter("torch"), "cumulative_sum", "fused", axis=0, include_initial=True)(X[0])


def test_any_other_exception_is_a_failure():
    with pytest.raises(RuntimeError, match="must match"):
        compiled(adapter("torch"), "add")(np.ones(2, np.float32), np.ones(3, np.float32))


def test_a_librarys_own_composite_is_a_fused_kernel_with_the_users_relaxations():
    backend = adapter("torch")
    apply_settings(backend, {"allows": "fast_math,tf32"})
    ops = {"softmax": Signature(["x"], {"axis": -1}, in_place=False, is_program=True, plain_mode="fused")}
    *_, kernel = backend.kernels(ops)
    assert (kernel.name, kernel.mode, kernel.allows) == ("torch.softmax", "fused", ["fast_math", "tf32"])
    program = SPECS["softmax"].formula.program(FLOAT32, {"axis": 0})
    assert backend.compile(program, kernel)(np.zeros((2, 1), np.float32))[0].tolist() == [[0.5], [0.5]]


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("array-api", UsageError, "as in array-api:numpy"),
        ("array-api:json", UsageError, "does not follow the Array API"),
        ("array-api:no_such_library", BackendUnavailable, "no_such_library is not installed"),
    ],
)
def test_a_bad_module_is_explained(name, error, message):
    with pytest.raises(error, match=message):
        load_backend(name)


def test_a_finding_has_a_reproducer_that_fails(project):
    outcome = project(
        "run", "-b", "array-api:numpy", "--op", "cumulative_sum", "--dtype", "float16", "--profile", "quick"
    )
    assert outcome.verdicts == {("cumulative_sum", "float16"): "fail"}
    done = project.python(outcome.out / outcome.failures[0]["reproducer"])
    assert (done.returncode, done.stderr[:6]) == (1, "FAILS:")


def test_torchs_lazy_conjugate_and_negation_reach_numpy():
    backend = adapter("torch")
    lazy = backend.to_tensor(np.array([1 + 2j]), False).conj()
    assert (backend.to_numpy(lazy).tolist(), backend.to_numpy(lazy.imag).tolist()) == ([1 - 2j], [-2])


def test_a_module_as_old_as_cupy_13_fails_no_op_for_its_age(monkeypatch):
    old = SimpleNamespace(**{name: value for name, value in vars(np).items() if name not in ("pow", "permute_dims")})
    old.asarray = lambda a, dtype=None: np.asarray(a, dtype)
    monkeypatch.setitem(sys.modules, "old", old)
    backend = load_backend("array-api:old")[0]
    (copy,) = compiled(backend, "identity")(X)
    assert np.array_equal(copy, X) and not np.shares_memory(copy, X)
    assert np.array_equal(compiled(backend, "pow")(X, X * 0 + 2)[0], X * X)
    with pytest.raises(NotImplementedError, match="has no transpose"):
        compiled(backend, "rearranging", variant="transposing")


@pytest.mark.parametrize(
    ("name", "lacking", "offered"),
    [("array-api:numpy", "gelu", "silu"), ("onnxruntime", "mx_quantize", "scatter_then_read")],
)
def test_a_formula_is_offered_only_if_the_library_has_its_ops_or_it_has_variants(name, lacking, offered):
    backend = adapter(name)
    assert kernels_of(backend, offered)
    assert not kernels_of(backend, lacking)
