from dataclasses import replace

import numpy as np
import pytest
from ml_dtypes import bfloat16
from opconform.backends.numpy_cpu.backend import NumpyBackend
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.generator import CaseGenerator
from opconform.conformance.generation.wish import Wish
from opconform.oracle import OpconformError, assert_conforms, evaluate
from opconform.spec.dtypes import DTYPES, FLOAT64
from opconform.spec.loading.registry import builtin_specs, load_specs
from opconform.spec.primitives import CLAIMED_PRIMITIVES, PRIMITIVES
from opconform.spec.relaxations import OF_GRADIENTS

SPECS = builtin_specs()
SIGNATURES = SPECS.signatures()
UNCLAIMED = PRIMITIVES.keys() - CLAIMED_PRIMITIVES
STEP = 1e-7


def f32(*values):
    return np.array(values, np.float32)


def run(program, inputs):
    return NumpyBackend().compile(program, Kernel(op=""))(*(np.array(x) for x in inputs))


def cases_of(spec, count):
    generator = CaseGenerator(spec, FLOAT64, Kernel(op=spec.name, mode="fused", allows=OF_GRADIENTS), "quick", 0)
    recipes = filter(None, (generator.plain(Wish(60)) for _ in range(count)))
    return filter(
        None, (generator.build(replace(x, values=("normal",) * len(x.values), sharing=None)) for x in recipes)
    )


def assert_matches_differences(spec, count):
    rng, checked, own = np.random.default_rng(0), 0, len(spec.forward.inputs)
    for case in cases_of(spec, count):
        program, attrs = case.call.program, {name: case.attrs[name] for name in spec.forward.attrs}
        index = next((DTYPES[x.dtype] for x in program.inputs if x.dtype == "int32"), DTYPES["int64"])
        forward = spec.formula.inner.program(FLOAT64, attrs, index)

        def loss(at, x, case=case, forward=forward):
            results = dict(zip(forward.outputs, run(forward, case.with_input(at, x).inputs[:own]), strict=True))
            return sum(np.sum(results[y] * g) for y, g in zip(forward.float_outputs, case.inputs[own:], strict=False))

        for label, gradient in zip(program.labels, run(program, case.inputs), strict=True):
            x = case.inputs[at := spec.inputs.index(label.split()[-1])]
            way = rng.standard_normal(x.shape) * np.abs(np.where(np.isfinite(x), x, 0))
            slope = (loss(at, x + STEP * way) - loss(at, x - STEP * way)) / (2 * STEP)
            assert gradient.shape == x.shape
            assert abs(slope - np.sum(gradient * way)) <= 1e-4 * (np.sum(np.abs(gradient * way)) + 1e-2), label
            checked += 1
    assert checked


@pytest.mark.parametrize("part", range(4))
def test_each_backward_pass_matches_central_differences(part):
    names = [name for name in SPECS.matching(["*_backward"]) if FLOAT64 in SPECS[name].dtypes][part::4]
    assert len(names) >= 29
    with np.errstate(all="ignore"):
        for name in names:
            assert_matches_differences(SPECS[name], 3)
            used = {node.op for node in SPECS[name].program_in(FLOAT64, SPECS[name].defaults).nodes}
            assert used - UNCLAIMED <= set(SIGNATURES[name]["uses"])


def test_a_users_formula_has_one(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "op: mine\noperands: {x: [..., n], w: [n]}\ndtypes: [float]\n"
        "formula: |\n  h = x * w\n  h += tanh(x)[..., ::-1]\n  return h / max(abs(h), axis=-1, keepdims=True), sum(h)\n"
    )
    specs = load_specs([tmp_path])
    assert specs.signatures()["mine_backward"]["inputs"] == ["grad_1", "grad_2", "x", "w"]
    with np.errstate(all="ignore"):
        assert_matches_differences(specs["mine_backward"], 8)


def test_a_worker_is_told_how_many_upstream_gradients_there_are():
    specs = builtin_specs()
    signatures = specs.signatures()
    for name in filter(specs.is_defined, specs.backward_names()):
        assert signatures[name]["upstream"] == specs[name].formula.upstream, name


def test_the_upstream_gradient_comes_first():
    dx, dy = evaluate("multiply_backward", f32([1, 10], [100, 1000]), f32([1, 2], [3, 4]), f32(5, 7))
    assert (dx.tolist(), dy.tolist()) == ([[5, 70], [500, 7000]], [301, 4020])
    with pytest.raises(OpconformError, match=r"upstream gradient of the shape \(2,\) first"):
        evaluate("sum_backward", f32(1), f32([1, 2], [3, 4]), axis=0)


def test_a_branch_that_where_discards_makes_no_nan():
    assert evaluate("elu_backward", f32(2), f32(1000)).tolist() == [2]


@pytest.mark.parametrize(
    ("op", "x", "right", "wrong"),
    [
        ("abs", [0, 1, -1, 2], [[-1, 1, -1, 1], [0.25, 1, -1, 1]], [[1.5, 1, -1, 1], [0, 0, -1, 1]]),
        ("leaky_relu", [0, 1, 2, 3], [[0.01, 1, 1, 1], [1, 1, 1, 1]], [[-1, 1, 1, 1]]),
        ("max", [3, 3, 1, 0, 2], [[1, 0, 0, 0, 0], [0.5, 0.5, 0, 0, 0]], [[0, 0, 1, 0, 0]]),
        ("max", [3, 2, 1], [[1, 0, 0]], [[0.5, 0, 0]]),
        ("softplus", [0], [[0.5]], [[0], [1]]),  # The kinks of its formula cancel.
        ("log_sigmoid", [0], [[0.5]], [[0], [1]]),
    ],
)
def test_a_kink_accepts_subgradients_and_nothing_else(op, x, right, wrong):
    inputs = [np.float32(1) if op == "max" else np.ones(len(x), np.float32), f32(*x)]
    for gradient in right:
        assert_conforms(f"{op}_backward", inputs, f32(*gradient))
    for gradient in wrong:
        with pytest.raises(AssertionError, match="does not conform"):
            assert_conforms(f"{op}_backward", inputs, f32(*gradient))


def test_they_are_chosen_only_by_name():
    assert not any("backward" in name for name in SPECS.matching(["soft*"]) + SPECS.matching([]))
    assert SPECS.matching(["[ef][xl][po]*_backward"]) == ["exp_backward", "expand_dims_backward", "expm1_backward"]
    assert "exp_backward" in SPECS.matching([], implemented={"exp_backward"})
    with pytest.raises(OpconformError, match="floor has no backward pass"):
        SPECS.matching(["floor_backward"])


def test_attention_may_take_its_correction_from_the_rounded_output():
    q, k = np.ones((1, 3)), np.array([[1, 1, 1], [1, 1, 0]])
    v, grad = np.array([[-0.8984375, -0.5, -1], [0, 0, 0]]), np.array([[84, -100, -26]])
    p = np.exp(q @ k.T / 3**0.5)
    p /= p.sum()
    rounded = (p @ v).astype(bfloat16).astype(float)
    ds = p * (grad @ v.T - (grad * rounded).sum()) / 3**0.5
    inputs, results = ([x.astype(bfloat16) for x in each] for each in ((grad, q, k, v), (ds @ k, ds.T @ q, p.T @ grad)))
    assert_conforms("attention_backward", inputs, tuple(results), allow_inconclusive=True)
    with pytest.raises(AssertionError, match="the gradient of v"):
        assert_conforms("attention_backward", inputs, (*results[:2], results[2] * 2))


@pytest.mark.parametrize(
    ("op", "inputs", "got"),
    [
        ("gelu", [f32(3), f32(0.006004)], f32(1.5143719)),  # PyTorch's, from an erf with an absolute error.
        ("log_sigmoid", [f32(3), f32(-10)], f32(2.9998636)),
        ("softplus", [f32(3), f32(9.5)], f32(2.9997768)),  # JAX's, from the rounded result.
        ("logsumexp", [np.array(1, bfloat16), np.array([16, 16], bfloat16)], np.array([0.47265625] * 2, bfloat16)),
    ],
)
def test_what_a_library_computes_soundly_conforms_and_little_more(op, inputs, got):
    assert_conforms(f"{op}_backward", inputs, got)
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms(f"{op}_backward", inputs, got * got.dtype.type(1.00001 if got.itemsize == 4 else 0.9))


@pytest.mark.parametrize("op", ["multiply", "swiglu", "softmax", "rms_norm"])
def test_the_subnormals_that_any_float16_array_has_are_judged(op):
    spec, rng = SPECS[op], np.random.default_rng(0)
    grad, x, other = rng.standard_normal((3, 8, 16)).astype(np.float16)
    x[:, ::2], grad[:, 1] = 2e-6, -3e-7
    inputs = [grad, x, other[0] if op == "rms_norm" else other][: len(spec.inputs) + 1]
    right = evaluate(f"{op}_backward", *inputs)
    assert_conforms(f"{op}_backward", inputs, right)
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms(f"{op}_backward", inputs, tuple(-x for x in right) if type(right) is tuple else -right)
    with pytest.raises(AssertionError, match="finite_inputs leaves out"):
        assert_conforms(f"{op}_backward", inputs, right, allows=["finite_inputs"])


def test_a_forward_result_that_overflows_leaves_out_only_the_gradients_that_it_reaches():
    grad, x, y = f32(2**-20, 1, 1, 1), f32(100, 1, 2, 3), f32(20, 2, 2, 2)
    of_x, of_y = evaluate("pow_backward", grad, x, y)
    of_x[0] = of_y[0] = np.nan
    assert_conforms("pow_backward", [grad, x, y], (of_x, of_y))
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms("pow_backward", [grad, x, y], (of_x, -of_y))
    with pytest.raises(AssertionError, match="inconclusive"):
        assert_conforms("pow_backward", [grad, x, np.float32(20)], (of_x, np.float32(np.nan)))


def test_a_gradient_is_not_judged_where_a_sound_order_of_its_factors_overflows():
    x, nan = f32(0, 0, *[2**14] * 12), np.full(14, np.nan, np.float32)
    assert_conforms("prod_backward", [np.float32(1), x], nan, allow_inconclusive=True)
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms("prod_backward", [np.float32(1), x[:4]], nan[:4])


def test_a_weights_gradient_may_be_one_long_sum_over_the_batch():
    """Each image's own sum is exact, and so is theirs, but the long one rounds."""
    x, weight, bias = np.ones((2, 1, 2), np.float32), np.ones((1, 1, 1), np.float32), f32(0)
    grad = f32([[2**14, -(2**14)]], [[2**-12, 0]])

    def check(grad, of_weight):
        results = grad, np.full_like(weight, of_weight), f32(grad.sum())
        assert_conforms("conv1d_backward", [grad, x, weight, bias], results, allow_inconclusive=True)

    check(grad, 0)
    with pytest.raises(AssertionError, match="the gradient of weight"):
        check(np.ceil(grad), 1.001)  # Here every order is exact.


def test_an_inputs_gradient_may_be_one_long_sum_over_filters_and_taps():
    x, weight, bias = np.zeros((1, 1, 3), np.float32), np.ones((2, 1, 2), np.float32), f32(0, 0)
    grad = f32([[2**14, 2**-12], [-(2**14), 0]])
    results = f32([[0, 0, 2**-12]]), np.zeros_like(weight), grad.sum((0, 2))
    assert_conforms("conv1d_backward", [grad, x, weight, bias], results, allow_inconclusive=True)


def test_the_copies_of_a_tiled_element_may_be_added_in_any_order():
    grad, x = f32([1.8344445, 7], [-0.7371157, -6.758422]), f32([1])
    assert_conforms("tile_backward", [grad, x], f32([1.3389063]), repetitions=(2, 2))
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms("tile_backward", [grad, x], f32([1.33892]), repetitions=(2, 2))


@pytest.mark.parametrize(
    ("left", "right", "terms"),
    [
        ((3,), (3,), "k,k->"),
        ((1,), (1, 4), "k,kn->n"),
        ((2, 1), (1,), "mk,k->m"),
        ((4, 2, 3), (3,), "bmk,k->bm"),
        ((3,), (4, 3, 2), "k,bkn->bn"),
        ((2, 0), (0,), "mk,k->m"),
        ((2, 3), (4, 3, 3), "mk,bkn->bmn"),
    ],
)
def test_the_gradient_of_a_product_takes_vectors(left, right, terms):
    rng, (of_x, of_y, of_g) = np.random.default_rng(0), terms.replace("->", ",").split(",")
    x, y = rng.standard_normal(left), rng.standard_normal(right)
    g = rng.standard_normal((x @ y).shape)
    dx, dy = evaluate("matmul_backward", g, x, y)
    np.testing.assert_allclose(dx, np.einsum(f"{of_g},{of_y}->{of_x}", g, y), strict=True)
    np.testing.assert_allclose(dy, np.einsum(f"{of_g},{of_x}->{of_y}", g, x), strict=True)
