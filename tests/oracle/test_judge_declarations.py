"""What `any_zero_sign`, `finite_inputs` and `abs_error` do to one call, and the ULP beside a power of two."""

from math import inf, nan

import numpy as np
import pytest
from opconform.oracle import InconclusiveError, OpconformError, assert_conforms, evaluate
from opconform.oracle.arguments import evaluation_of
from opconform.oracle.finite import outside_normal_range
from opconform.spec.loading.registry import builtin_specs, load_specs
from opconform.spec.relaxations import Relaxations

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
f16, f32, f64, c64 = np.float16, np.float32, np.float64, np.complex64
ZERO, FINITE = {"allows": ["any_zero_sign"]}, {"allows": ["finite_inputs"]}
OPS = """
op: inverse_of_negative
operands: {x: [...]}
dtypes: [float]
formula: 1 / -x
---
op: guarded
like: inverse_of_negative
formula: where(x > 0, log(x), x)
"""


def conforms(op, inputs, result, **declared):
    try:
        assert_conforms(op, inputs, result, allow_inconclusive=True, **declared)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize(
    ("op", "inputs", "result"),
    [
        ("negative", [f16([0, -0.0])], f16([0, -0.0])),
        ("sin", [f64([-0.0])], f64([0])),
        ("conj", [c64([1 + 0j])], c64([1 + 0j])),
        ("max", [f32([-0.0, -1])], f32(0)),
        ("take", [f32([-0.0]), np.array([0])], f32([0])),
        ("scatter_update", [f32([-0.0, 1]), np.array([1]), f32([-0.0])], f32([0, 0])),
        ("silu", [f32([-0.0])], f32([0])),
    ],
)
def test_any_zero_sign(op, inputs, result):
    assert not conforms(op, inputs, result) and not conforms(op, inputs, result, **FINITE)
    assert_conforms(op, inputs, result, **ZERO)
    tiny = np.finfo(result.dtype).smallest_subnormal * (1j if result.dtype == c64 else 1)
    assert not conforms(op, inputs, result + tiny, **ZERO)


def test_any_zero_sign_is_only_of_results(project):
    specs = project.write("ops.yaml", OPS)
    assert conforms("inverse_of_negative", [f32([0, inf])], f32([-inf, 0]), specs=specs, **ZERO)
    assert not conforms("inverse_of_negative", [f32([0])], f32([inf]), specs=specs, **ZERO)
    assert not conforms("copysign", [f32([1]), f32([-0.0])], f32([1]), **ZERO)
    assert not conforms("negative", [f32([nan])], f32([0]), **ZERO)
    assert not conforms("negative", [f32([1e-45])], f32([0]), **ZERO)


@pytest.mark.parametrize("kind", [f16, f32, f64])
def test_abs_error_reaches_just_so_far(kind):
    def accepts(x, got, error=0.25):
        return conforms("negative", [kind([-x])], kind([got]), abs_error=error)

    for edge, beyond in ((1.25, 2), (0.75, 0)):
        assert accepts(1, edge) and not accepts(1, np.nextafter(kind(edge), kind(beyond)))
        assert not accepts(1, edge, np.nextafter(0.25, 0))
    top = np.finfo(kind).max
    assert accepts(inf, inf) and accepts(nan, nan)
    assert not any(accepts(x, got, 1e308) for x, got in ((top, inf), (inf, top), (nan, 0), (0, nan)))


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("gelu", [f32([0.5])]),
        ("multiply", [c64([1 + 2j]), c64([2j])]),
        ("add", [c64([1 + 2j]), c64([2j])]),
        ("matmul", [f32([[1, 2]]), f32([[1], [3]])]),
        ("scatter_add", [f32([1, 2]), np.array([0]), f32([3])]),
    ],
)
def test_abs_error_serves_every_kind_of_set(op, inputs):
    best = evaluate(op, *inputs)
    assert_conforms(op, inputs, best + f32(0.0009), abs_error=1e-3)
    assert not conforms(op, inputs, best + f32(0.0011), abs_error=1e-3)
    with pytest.raises(InconclusiveError):
        assert_conforms(op, inputs, best, abs_error=100)


def test_abs_error_is_for_floats_and_is_a_positive_number():
    assert not conforms("negative", [np.array([5])], np.array([-4]), abs_error=2)
    for bad in (0, -1, inf, nan, True, "1e-7"):
        with pytest.raises(OpconformError, match="must be a positive number"):
            assert_conforms("negative", [f32([1])], f32([-1]), abs_error=bad)


def test_kernels_with_other_errors_do_not_share_sets():
    for op in ("exp", "silu"):
        strict, memo = evaluation_of(builtin_specs()[op], [f32([1])], {}, Relaxations()), {}
        for error, holds in ((0, False), (9, True), (0, False)):
            (result,) = strict.under(Relaxations(abs_error=error), memo).results
            ((_, accepted),) = result.accepted(result.dtypes[-1])
            assert accepted.holds(f32([5]), np.array([0])).tolist() == [holds]


@pytest.mark.parametrize(
    ("op", "inputs", "outside"),
    [
        ("negative", [f32([nan, inf, 1e-40, 3e38, 2e-38, 0])], [1, 1, 1, 0, 0, 0]),
        ("exp", [f32([89, 88, -87, -88, -1e10])], [1, 0, 0, 1, 1]),
        ("log", [f64([1, 0, -1, 1e150, 1e160])], [0, 1, 1, 0, 1]),
        ("multiply", [f64([1e-200, 0, 1e200]), f64([1e-200, 1, 1e200])], [1, 0, 1]),
        ("sum", [f32([3e38, 3e38, -3e38])], 1),
        ("silu", [f32([-100, -80, 0])], [1, 0, 0]),
        ("guarded", [f32([-1, 0, 2])], [0, 0, 0]),
        ("rms_norm", [f32([[1e20, 1], [1e-30, 1]]), f32([1, 1])], [[1, 1], [0, 0]]),
        ("softmax", [f32([[0, -1e9], [0, -95], [0, -inf]])], [[0, 0], [0, 1], [1, 1]]),
        ("softmax", [f16([0, -12, -95])], [0, 0, 0]),
        ("silu", [f64([-800, -700, 0])], [1, 0, 0]),
        ("matmul", [f16([[300, 1], [nan, 1], [1, 1]]), f16([[300, 0], [1, 0]])], [[1, 0], [1, 1], [0, 0]]),
        ("scatter_add", [f16([0, 0]), np.array([0, 0, 0, 1]), f16([4e4, -4e4, 4e4, 4e4])], [1, 0]),
    ],
)
def test_what_finite_inputs_leaves_out(project, op, inputs, outside):
    spec = load_specs([project.write("ops.yaml", OPS)])[op]
    assert outside_normal_range(evaluation_of(spec, inputs, {}, Relaxations())).tolist() == outside


def test_a_causal_mask_is_finite():
    heads = [np.random.default_rng(0).standard_normal((40, 16)).astype(f16)] * 3
    evaluation = evaluation_of(builtin_specs()["attention"], heads, {"causal": True}, Relaxations())
    assert not outside_normal_range(evaluation).any()


def test_elements_outside_finite_inputs_are_not_judged():
    x = f32([nan, 0, 0])
    assert_conforms("exp", [x], f32([7, 1, 1]), **FINITE)
    assert not conforms("exp", [x], f32([7, 1, 2]), **FINITE)
    with pytest.raises(AssertionError, match="would pass with finite_inputs"):
        assert_conforms("exp", [x], f32([7, 1, 1]))
    with pytest.raises(InconclusiveError, match="finite_inputs leaves out"):
        assert_conforms("exp", [f32([nan, 100, 0])], f32([7, 7, 1]), **FINITE)


@pytest.mark.parametrize("kind", [f32, f64])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_ulp_below_a_power_of_two_is_the_smaller_gap(kind, sign):
    limit, gap = int(builtin_specs()["tanh"].accuracy.ulp), np.finfo(kind).eps / 2
    x = kind([sign * 500])
    assert conforms("tanh", [x], sign * kind([1 - limit * gap]))
    with pytest.raises(AssertionError, match=f"off by {limit + 1} ULP"):
        assert_conforms("tanh", [x], sign * kind([1 - (limit + 1) * gap]))


def test_in_sixteen_bits_too():
    gap = 2.0**-11
    assert [conforms("tanh", [f16([20])], f16([1 - n * gap])) for n in (1, 2)] == [True, False]
    assert not conforms("tanh", [f16([5])], f16([1 + 2 * gap]))
