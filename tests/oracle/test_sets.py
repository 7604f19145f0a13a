"""What the accepted sets take and refuse, through the public functions."""

import ml_dtypes
import numpy as np
import pytest
from membership import assert_accepted
from opconform.conformance.generation.spec_trial import try_spec
from opconform.oracle import OpconformError, evaluate
from opconform.oracle.comparison import compare
from opconform.oracle.evaluation import Evaluation
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs

inf, nan = np.inf, np.nan
f16, f32, f64, c64 = np.float16, np.float32, np.float64, np.complex64
TINY = 2.0**-149
FLUSH, FAST = {"allows": ["flush_subnormals"]}, {"allows": ["fast_math"]}


def arrays(op, dtype, inputs):
    index = builtin_specs()[op].index_position
    return [x if isinstance(x, float) else np.array(x, int if at == index else dtype) for at, x in enumerate(inputs)]


def up(value, steps, dtype=f32):
    return float(dtype(value)) + steps * float(np.spacing(dtype(value)))


# op, dtype, inputs, accepted results, refused results, keywords
SETS = [
    ("negative", f32, [0], [-0.0], [0.0], {}),
    ("sqrt", f32, [-1], [nan, -nan], [0, inf], {}),
    ("add", f32, [1, 2**-24], [1], [up(1, 1)], {}),
    ("add", f64, [1 + 2**-52, 2**-53], [1 + 2**-51], [1 + 2**-52], {}),
    ("pow", f32, [3, 2], [up(9, 4), up(9, -4)], [up(9, 5), up(9, -5)], {}),
    ("pow", f64, [3, 2], [up(9, 4, f64)], [up(9, 5, f64)], {}),
    ("pow", f16, [3, 2], [up(9, 1, f16)], [up(9, 2, f16)], {}),
    ("pow", f32, [7, 0], [1], [up(1, 1)], {}),
    ("pow", f32, [-0.0, 3], [-0.0], [0, -TINY], {}),
    ("pow", f32, [10, 100], [inf], [np.finfo(f32).max], {}),
    ("floor_divide", f64, [1, 0.1], [9, 10], [8, 11, 9.5], {}),
    ("floor_divide", f32, [inf, 2], [nan, inf], [-inf, 0], {}),
    ("floor_divide", f32, [1, -inf], [-1, -0.0], [0], {}),
    ("floor_divide", f32, [3 * 2**20, 1], [3 * 2**20 - 2, 3 * 2**20 + 2], [3 * 2**20 + 3], {}),
    ("floor_divide", f32, [2**20, 1], [2**20], [2**20 + 1], {}),
    ("floor_divide", f64, [3e30, 1], [up(3e30, 2, f64), up(3e30, -2, f64)], [up(3e30, 3, f64)], {}),
    ("remainder", f32, [6, -3], [-0.0], [0], {}),
    ("igamma", f32, [1, 30], [up(1, 120) - 120 * 2.0**-24], [up(1, 130)], {}),
    ("igamma", f32, [100, 1], [0, 2.0**-126], [2.0**-125], {}),
    ("multiply", c64, [3 + 4j, 1], [3 + 1j * up(4, 2)], [3 + 1j * up(4, 4)], {}),
    ("multiply", c64, [1e30 + 1j, 1e30], [nan, 0], [], {}),
    ("add", c64, [1e10 + 1j, 1j], [1e10 + 2j], [1e10 + 1j * up(2, 1)], {}),
    ("sum", f32, [[1] * 100_000], [100_000], [99_999, up(100_000, 1)], {}),
    ("sum", f16, [[2048, 1, 1, -2048]], [2], [0], {}),
    ("sum", f32, [[2**24, 1, 1]], [2**24, 2**24 + 2, 2**24 + 4], [2**24 + 8], {}),
    ("sum", f32, [[1, -1]], [0, -0.0], [TINY], {}),
    ("sum", f32, [[3e38, 3e38, -3e38]], [inf, 3e38], [-inf, nan], {}),
    ("sum", f32, [[3e38, 3e38, -inf]], [-inf, nan], [inf], {}),
    ("sum", f32, [[np.finfo(f32).max, 1]], [np.finfo(f32).max], [inf], {}),
    ("scatter_add", f32, [[1, -0.0], [0], [1]], [[2, -0.0]], [[2, 0]], {}),
    ("scatter_add", f16, [[2048], [0, 0], [1, 1]], [[2048], [2050]], [[2060]], {}),
    ("scatter_mul", f32, [[3], [0, 0], [5, 7]], [[105]], [[up(105, 1)]], {}),
    ("scatter_mul", f32, [[1e30], [0, 0], [1e30, 1e-30]], [[inf], [1e30]], [], {}),
    ("scatter_mul", f32, [[3], [0, 0], [0, 7]], [[0]], [[21]], {}),
    ("scatter_div", f32, [[41], [0], [41]], [[1]], [[0.99999994]], {}),
    ("scatter_max", f32, [[0], [0], [-0.0]], [[0], [-0.0]], [], {}),
    ("scatter_max", f32, [[-1], [0], [-0.0]], [[-0.0]], [[0]], {}),
    ("scatter_update", f32, [[1], [0, 0], [2, 3]], [[3]], [[2]], {}),
    ("scatter_update", f32, [[1], [0, 0], [2, 3]], [[2], [3]], [[1], [2.5]], {"allows": ["unordered_scatter"]}),
    ("floor", f32, [-TINY], [-1, -0.0], [1], FLUSH),
    ("divide", f32, [2.0**-100, -TINY], [-(2.0**49), -inf], [0], FLUSH),
    ("multiply", f32, [2.0**-126, 1 - 2**-24], [2.0**-126, 0], [], FLUSH),
    ("multiply", f32, [2.0**-126, 1], [2.0**-126], [0], FLUSH),
    ("add", f32, [inf, 1], [0, nan], [], FAST),
    ("negative", f32, [0], [0], [1], FAST),
    ("divide", f32, [9, 3], [up(3, 2)], [up(3, 3)], {"ulp": {"divide": 2}}),
    ("assign_div", f32, [9, 3], [up(3, 2)], [up(3, 3)], {"ulp": {"divide": 2}}),
    ("sqrt", f32, [9], [up(3, 3)], [up(3, 4)], {"allows": ["approx_math"]}),
]  # fmt: skip


@pytest.mark.parametrize(("op", "dtype", "inputs", "accepted", "refused", "keywords"), SETS, ids=lambda v: str(v)[:30])
def test_accepted_set(op, dtype, inputs, accepted, refused, keywords):
    inputs = arrays(op, dtype, [np.array(x, dtype) if isinstance(x, float) else x for x in inputs])
    for result in accepted:
        assert_accepted(op, inputs, np.array(result, dtype), **keywords)
    for result in refused:
        with pytest.raises(AssertionError, match="allowed"):
            assert_accepted(op, inputs, np.array(result, dtype), **keywords)


# Wrong results from released libraries: op, dtype, inputs, wrong, right.
FIELD_CASES = [
    ("sum", f32, [[]], 2.57e20, 0),
    ("sum", np.int64, [[2**53 + 1, 0]], 2**53, 2**53 + 1),
    ("remainder", np.int64, [[2**53 + 1], [2]], [0], [1]),
    ("pow", np.int64, [[3], [39]], [4052555153018976256], [3**39]),
    ("divide", f32, [[1], [-0.0]], [inf], [-inf]),
    ("remainder", f64, [[1e17], [3]], [0], [1]),
    ("remainder", f32, [[1], [inf]], [nan], [1]),
    ("pow", f64, [[-inf, -0.0], 0.5], [nan, -0.0], [inf, 0]),
    ("divide", f32, [[41, 41], 41.0], [0.99999994] * 2, [1, 1]),
    ("floor", f32, [[-1e-45]], [-0.0], [-1]),
    ("scatter_max", f32, [[1], [0, 0], [nan, 0]], [0], [nan]),
    ("igamma", f32, [[1e7], [1e7]], [3521.8264], [0.5000420522]),
    ("igamma", f64, [[1e8], [99950000]], [1.8630998932585132e-07], [2.854642139958626e-07]),
    ("fused_sqrt_chain", f32, [[0, 4], [0, 0]], [0.0, -2], [-0.0, -2]),
]


@pytest.mark.parametrize(("op", "dtype", "inputs", "wrong", "right"), FIELD_CASES, ids=lambda v: str(v)[:30])
def test_field_case(op, dtype, inputs, wrong, right):
    inputs = arrays(op, dtype, inputs)
    assert repr(evaluate(op, *inputs).tolist()) == repr(np.array(right, dtype).tolist())
    assert_accepted(op, inputs, np.array(right, dtype))
    with pytest.raises(AssertionError):
        assert_accepted(op, inputs, np.array(wrong, dtype))


def test_message_names_the_element_the_distance_and_the_relaxation():
    with pytest.raises(AssertionError) as caught:
        assert_accepted("floor", [f32([[2.5, -1e-45]])], f32([[2, -0.0]]))
    for part in ("result[0, 1]", "x=-1e-45", "is -0.0", "allowed: -1.0", "off by 100%", "flush_subnormals"):
        assert part in str(caught.value)


def test_dtype_then_shape_are_checked():
    with pytest.raises(AssertionError, match="dtype float64, not float32"):
        assert_accepted("sqrt", [f32([4])], f64([[2]]))
    with pytest.raises(AssertionError, match=r"shape \(\), not \(1,\)"):
        assert_accepted("sqrt", [f32([4])], f32(2))


def test_integer_division_is_judged_in_the_dtype_that_comes_back():
    inputs = [np.array([2**24 + 1]), np.array([1])]
    assert_accepted("divide", inputs, f32([2**24]))
    with pytest.raises(AssertionError):
        assert_accepted("divide", inputs, f64([2**24]))


@pytest.mark.parametrize("spec", [x for x in builtin_specs().values() if x.formula], ids=lambda spec: spec.name)
def test_a_built_in_formula_fits_its_operands_and_examples(spec):
    try_spec(spec)


@pytest.mark.parametrize("spec", [x for x in builtin_specs().values() if not x.formula], ids=lambda spec: spec.name)
def test_examples_hold_and_inputs_stay_untouched(spec):
    for dtype in spec.dtypes:
        assert spec.examples[dtype]
        for example in spec.examples[dtype]:
            before = [x.tobytes() for x in example.inputs]
            result = evaluate(spec.name, *example.inputs, **example.attrs)
            assert_accepted(spec.name, example.inputs, example.results[0], **example.attrs)
            assert_accepted(spec.name, example.inputs, result, **example.attrs)
            assert [x.tobytes() for x in example.inputs] == before
            assert not any(np.shares_memory(result, x) for x in example.inputs)


def test_python_scalars_convert_straight_to_the_dtype():
    just_past_a_tie = 1 + 2.0**-8 + 2.0**-40
    assert float(evaluate("multiply", np.ones((), ml_dtypes.bfloat16), just_past_a_tie)) == 1 + 2.0**-7


def test_a_wide_set_is_not_decisive():
    ref, indices, updates = f16([0]), np.zeros(5000, int), np.full(5000, 0.1, f16)
    evaluation = Evaluation(builtin_specs()["scatter_add"], DTYPES["float16"], [ref, indices, updates], {})
    comparison = compare(evaluation.results[0], f16([256]))
    assert (comparison.conforms, comparison.judged, comparison.decisive) == (True, 1, 0)


def test_elements_outside_the_domain_are_not_judged():
    inputs = [np.array([7, 7]), np.array([0, 2])]
    assert_accepted("remainder", inputs, np.array([99, 1]))
    with pytest.raises(AssertionError):
        assert_accepted("remainder", inputs, np.array([99, 0]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate("sqr", f32(1)), "did you mean 'sqrt'"),
        (lambda: evaluate("add", f32(1), f64(1)), "one dtype"),
        (lambda: evaluate("add", f32([1, 2]), f32([1, 2, 3])), "do not broadcast"),
        (lambda: evaluate("add", np.int8(1), 300), "cannot hold 300"),
        (lambda: evaluate("sqrt", np.int8(1)), "does not take int8"),
        (lambda: evaluate("sum", f32([1]), axes=0), "did you mean 'axis'"),
        (lambda: evaluate("sum", f32([1]), axis=1), "rank 1"),
        (lambda: evaluate("scatter_add", f32([1]), [1], f32([1])), "out of range"),
        (lambda: evaluate("remainder", np.int8(1), 0), "y != 0"),
        (lambda: assert_accepted("sqrt", f32([1]), f32([1])), "one item per operand"),
    ],
)
def test_bad_calls_name_the_cause(call, message):
    with pytest.raises(OpconformError, match=message):
        call()
