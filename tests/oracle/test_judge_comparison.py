"""From a result to its misses: their kinds, counts and words, and the declarations that would excuse them."""

from functools import partial

import numpy as np
import pytest
from opconform.oracle import assert_conforms
from opconform.oracle.advice import RelaxationsThatPass
from opconform.oracle.api import evaluation_of
from opconform.oracle.classes import INFINITE, LARGE, classes_of, is_from_class, made_ordinary
from opconform.oracle.comparison import Kind, compare, compare_all, proves_too_little, show_ulps
from opconform.oracle.evaluation import Evaluation
from opconform.oracle.results import CHUNK, PointResult
from opconform.spec.dtypes import dtype_of
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations

inf, nan, EPS, TINY = np.inf, np.nan, 2.0**-23, 2.0**-149
f16, f32, f64, c64, i8, i64 = np.float16, np.float32, np.float64, np.complex64, np.int8, np.int64
RESULT = (0, "the result", "")


def evaluation(op, *inputs, **attrs):
    spec = builtin_specs()[op]
    return Evaluation(spec, dtype_of(inputs[0]), inputs, spec.with_defaults(attrs))


def expected(op, *inputs, **attrs):
    return evaluation(op, *inputs, **attrs).results[0]


def program(op, *inputs, mode="fused"):
    return evaluation_of(builtin_specs()[op], inputs, {}, Relaxations(mode=mode))


def advice(asked, *results):
    passing_relaxations = RelaxationsThatPass(
        asked.spec, dtype_of(asked.inputs[0]), asked.relaxations, len(results) == 1
    )
    for got in results:
        passing_relaxations.narrow(asked, got if isinstance(got, dict) else {RESULT: got})
    return passing_relaxations.names


def kinds(comparison):
    assert comparison.conforms == (not comparison.misses)
    return [miss.kind for miss in comparison.misses]


def explanation(op, inputs, result, **keywords):
    with pytest.raises(AssertionError) as caught:
        assert_conforms(op, inputs, result, **keywords)
    return [line.strip() for line in str(caught.value).splitlines()[1:]]


def test_dtype_comes_before_shape_and_shape_before_values():
    asked = expected("negative", f32([1]))
    for got, check in ((f64([5, 5]), "dtype"), (np.array(["x"]), "dtype"), (c64([5]), "dtype"), (f32([5, 5]), "shape")):
        comparison = compare(asked, got)
        assert (kinds(comparison), comparison.judged, comparison.decisive) == ([Kind(check)], 0, 0)
        assert advice(evaluation("negative", f32([1])), got) == []
    assert kinds(compare(asked, f32([-1]))) == []


@pytest.mark.parametrize(("form", "check"), [(f64, "dtype"), (lambda x: f32([x]), "shape")])
def test_values_are_judged_behind_a_wrong_form_that_converts(form, check):
    asked = expected("negative", f32([1]))
    assert kinds(compare(asked, form([-1]))) == [Kind(check)]
    assert kinds(compare(asked, form([5]))) == [Kind(check), Kind("value", "ordinary", "gross", "serious")]


@pytest.mark.parametrize(
    ("dtype", "x", "y", "inputs"),
    [
        (f32, -3, 1, "ordinary"),
        (f32, 2.0**-126, 1, "ordinary"),
        (f32, 1e19, 1, "ordinary"),
        (f32, 2e38, 1, "large"),
        (f16, 300, 1, "ordinary"),
        (f16, 60000, 1, "large"),
        (f32, 1, -1, "zero"),
        (f32, 1, 0, "zero"),
        (f32, TINY, 0, "subnormal"),
        (f32, TINY, inf, "infinite"),
        (f32, inf, -inf, "nan"),
        (c64, 1 + TINY * 1j, 1 + 1j, "subnormal"),
        (c64, TINY + 1j, 1 + 1j, "subnormal"),
        (i64, 0, 2**24 - 1, "ordinary"),
        (i64, 5, -1, "negative"),
        (i64, 5, -(2**24), "large"),
    ],
    ids=str,
)
def test_the_class_is_the_last_that_an_operand_or_the_true_value_is_in(dtype, x, y, inputs):
    comparison = compare(expected("add", np.array([x], dtype), np.array([y], dtype)), np.array([77], dtype))
    assert [kind.inputs for kind in kinds(comparison)] == [inputs]


@pytest.mark.parametrize(
    ("x", "inputs"), [(0, "ordinary"), (2e38, "large"), (TINY, "subnormal"), (-inf, "infinite"), (nan, "nan")]
)
def test_an_unusual_input_anywhere_gives_its_class_to_an_op_that_is_not_pointwise(x, inputs):
    comparison = compare(expected("argmax", f32([[x, 1], [1, 2]]), axis=-1), i64([7, 1]))
    assert [kind.inputs for kind in kinds(comparison)] == [inputs]
    rows = program("logsumexp", f32([[x, 1], [1, 2]]))
    got = rows.results[0].usual.best.copy()
    got[1] = 77
    assert [kind.inputs for kind in kinds(compare_all(rows, {RESULT: got}))] == [inputs]


def test_a_pointwise_formula_takes_the_class_of_each_elements_own_input():
    comparison = compare_all(program("silu", f32([nan, 1, 2e38])), {RESULT: f32([nan, 7, 7])})
    assert [kind.inputs for kind in kinds(comparison)] == ["ordinary", "large"]


@pytest.mark.parametrize(
    ("dtype", "true", "got", "band"),
    [
        (f32, 1, 1 + 4 * EPS, "slight"),
        (f32, 1, 1 + 5 * EPS, "moderate"),
        (f32, 1, 1 + 4096 * EPS, "moderate"),
        (f32, 1, 1 + 4097 * EPS, "gross"),
        (f64, 1e-300, 1e300, "gross"),
        (f32, 1, inf, "special"),
        (f32, nan, 1, "special"),
        (i8, 1, 5, "slight"),
        (i8, 1, 17, "moderate"),
        (i8, 1, 18, "gross"),
    ],
    ids=str,
)
def test_the_band_is_the_size_of_the_error(dtype, true, got, band):
    comparison = compare(expected("identity", np.array([true], dtype)), np.array([got], dtype))
    assert [(kind.check, kind.band) for kind in kinds(comparison)] == [("value", band)]


def test_each_kind_is_shown_by_its_worst_element():
    got = f32([[1 + EPS, 1 + 3 * EPS, 1 + 2 * EPS], [1, -0.0, 1 + EPS]])
    comparison = compare(expected("identity", f32([[1, 1, 1], [1, 0, 1]])), got)
    assert {miss.kind: (miss.index, miss.wrong, miss.ulps, miss.message) for miss in comparison.misses} == {
        Kind("zero_sign", severity="edge"): (4, 1, 0, "result[1, 1] for x=0.0 is -0.0; allowed: 0.0"),
        Kind("value", "ordinary", "slight", "slight"): (
            1,
            4,
            3,
            "result[0, 1] for x=1.0 is 1.0000004; allowed: 1.0 (off by 3 ULP)",
        ),
    }


def test_a_long_result_is_judged_to_its_end_and_counted_once():
    x = np.ones(2 * CHUNK + 5, f32)
    x[-1] = TINY
    asked, got, seen = expected("ceil", x), np.ones_like(x), []
    got[[3, CHUNK + 1, CHUNK + 2, -1]] = 2
    comparison = compare(asked, got, observer=lambda _, piece: seen.extend(piece.start + piece.differing))
    assert seen == [3, CHUNK + 1, CHUNK + 2, x.size - 1]
    assert (comparison.judged, comparison.decisive) == (x.size, x.size)
    found = [(miss.kind.inputs, miss.index, miss.wrong) for miss in comparison.misses]
    assert found == [("ordinary", 3, 3), ("subnormal", x.size - 1, 1)]
    assert comparison.misses[1].message.startswith(f"result[{x.size - 1}] for x=1e-45 is 2.0")
    for element, conforms in ((CHUNK + 1, False), (CHUNK + 3, True)):
        assert compare(asked, got, judge_only=np.arange(x.size) == element).conforms == conforms


def test_a_miss_that_is_not_wanted_still_does_not_conform():
    comparison = compare(expected("negative", f32([1])), f32([1]), wanted=lambda _: False)
    assert (comparison.conforms, comparison.misses) == (False, [])


class Hasty(PointResult):
    """Its fast tier takes every input for 1, so that it refuses right results."""

    def accepted(self, result):
        for start in (0, 2):
            yield start, next(expected("negative", f32([1, 1])).accepted(result))[1]

    def reconsidered(self, result, index):
        return next(expected("negative", self.inputs[0][index : index + 1]).accepted(result))[1]


def test_a_miss_counts_only_once_multiprecision_confirms_it():
    asked = Hasty(builtin_specs()["negative"], dtype_of(f32([])), [f32([1, 1, 9, 3])], {}, Relaxations())
    assert compare(asked, f32([-1, -1, -9, -3])).conforms
    assert not compare(asked, f32([-1, -1, -9, -3]), confirm=False).conforms
    (miss,) = compare(asked, f32([-1, -1, -9, -4])).misses
    assert (miss.index, miss.got, miss.allowed.words, miss.ulps) == (3, "-4.0", "-3.0", 2**22)


@pytest.mark.parametrize(
    ("op", "inputs", "result", "message"),
    [
        ("sum", [i8([1, 2])], i8(5), "the result is 5; allowed: 3 (off by 2)"),
        ("negative", [f32(1)], f32(nan), "the result for x=1.0 is nan; allowed: -1.0"),
        ("divide", [i64(1), i64(1)], f64(1 + 2**-52), "(off by 1 ULP)"),
        ("fused_sqrt_chain", [f64(0), f64(1)], f64(-1 - 2**-52), "allowed: -1.0 (off by 1 ULP)"),
        ("fused_sqrt_chain", [f32([0]), f32([1])], f32([nan]), "element [0] of the result is nan; allowed: -1.0"),
    ],
    ids=str,
)
def test_message(op, inputs, result, message):
    assert explanation(op, inputs, result)[0].endswith(message)


def test_distances_are_short():
    assert [show_ulps(x) for x in (2.345, 99.5, 100.4, 1234.5678, 1e9)] == ["2.35", "99.5", "100", "1,235", "1e+09"]


@pytest.mark.parametrize(
    ("op", "inputs", "got", "names"),
    [
        ("floor", [[-TINY, 1]], [-0.0, 1], ["flush_subnormals"]),
        ("floor", [[-TINY, 1]], [-0.0, 9], []),
        ("negative", [[0]], [0], ["any_zero_sign"]),
        ("negative", [[nan]], [0], []),
        ("exp", [[100]], [1], []),
        ("add", [[1, 1], [0.5, 0.5]], [1.5 + EPS, 1.5 + 3 * EPS], ['"ulp": {"add": 3}']),
        ("floor", [[1]], [1 + EPS], []),
        ("add", [[1], [0.5]], [1.5 + 16 * EPS], ['"ulp": {"add": 16}']),
        ("add", [[1], [0.5]], [1.5 + 17 * EPS], []),
        ("add", [[1], [EPS / 4]], [1 + 2 * EPS], ['"ulp": {"add": 2}']),
        ("pow", [[1.25], [2]], [1.5625 - 18 * EPS], ['"ulp": {"pow": 18}']),
        ("pow", [[1.25], [2]], [1.5625 - 19 * EPS], []),
        ("divide", [[3], [2]], [1.5 + EPS], ["approx_math", '"ulp": {"divide": 1}']),
        ("sum", [[1, 0.5]], 1.5 + EPS, []),
    ],
    ids=str,
)
def test_a_miss_names_the_declarations_that_would_admit_it(op, inputs, got, names):
    asked, got = evaluation(op, *map(f32, inputs)), np.array(got, f32)
    assert not compare(asked.results[0], got).conforms
    assert [name for name in advice(asked, got) if (op, name) != ("pow", "approx_math")] == names


def test_a_declaration_must_admit_every_wrong_result_of_a_kernel():
    asked = evaluation("add", f32([1]), f32([0.5]))
    slightly, further, far = f32([1.5 + 4 * EPS]), f32([1.5 + EPS]), f32([2])
    assert advice(asked, slightly, further) == ['"ulp": {"add": 4}']
    assert advice(asked, slightly, far) == advice(asked, far, slightly) == []


def test_a_softmax_that_overflows_gets_no_advice():
    assert advice(program("softmax", f32([100, 0])), {RESULT: f32([nan, 0])}) == []
    assert advice(program("softmax", f32([inf, 0])), {RESULT: f32([1, 0])}) == []


def test_a_declaration_is_named_even_if_it_only_helps_beside_those_already_made():
    inputs, result = [f32([3 * TINY, 3]), f32([2**-100, 2])], f32([0, 1.5 + 4 * EPS])
    assert explanation("divide", inputs, result, ulp={"divide": 4})[1:] == ["would pass with flush_subnormals"]
    lines = explanation(
        "scatter_update", [f32([1]), i64([0, 0]), f32([TINY, 2])], f32([0]), allows=["flush_subnormals"]
    )
    assert lines[1:] == ["would pass with unordered_scatter"]


def test_every_output_of_a_program_is_judged():
    asked, seen = program("assign_then_read", f32([1, 2]), f32([3, 4])), []
    got = {(0, "output 0", ""): f32([1, 2]), (0, "output 1", ""): f32([3, 4]), (0, "ref afterwards", ""): f32([3, 4])}
    right = compare_all(asked, got, observer=lambda result, _: seen.append(result.slot))
    assert (kinds(right), right.judged, right.decisive, seen) == ([], 6, 6, list(got))
    for slot in got:
        wrong = got | {slot: f32([9, 9])}
        assert [miss.slot for miss in compare_all(asked, wrong).misses] == [slot]
        unwanted = compare_all(asked, wrong, wanted=lambda _: False)
        assert (unwanted.conforms, unwanted.misses) == (False, [])
    del got[0, "output 0", ""]  # It could not be read, which is reported where it is read.
    assert (kinds(compare_all(asked, got)), compare_all(asked, got).judged) == ([], 4)


def test_a_record_may_be_neither_missing_nor_extra_nor_wrong():
    asked = program("scalar_summary", f32(1.5), 7)
    slot, other = ((0, f"the summary 'scalar' at step {step}", "") for step in (7, 8))
    value = np.array(1.5)
    assert kinds(compare_all(asked, {slot: value})) == []
    assert kinds(compare_all(asked, {})) == [Kind("summary", band="missing")]
    assert kinds(compare_all(asked, {slot: value, other: value})) == [Kind("summary", band="extra")]
    assert advice(asked, {}) == []
    (miss,) = compare_all(asked, {slot: value + 1}).misses
    assert miss.message == "the summary 'scalar' at step 7 is 2.5; allowed: 1.5"


def test_a_histograms_own_edges_do_not_count_as_judged():
    parts = {"count": 2, "min": 1, "max": 2, "sum": 3, "edges": [0, 1.5, 3], "buckets": [1, 1]}
    got = {(0, "the summary 'histogram' at step 0", part): np.array(value, float) for part, value in parts.items()}
    comparison = compare_all(program("histogram_summary", f32([1, 2]), 0), got)
    assert (kinds(comparison), comparison.judged) == ([], 6)


@pytest.mark.parametrize(
    ("mode", "dtype", "y", "got", "names"),
    [
        ("fused", f32, 1 + 2**-12, -1, ['"mode": "low_precision"']),
        ("graph", f32, 1 + 2**-12, -1, []),
        ("fused", f64, 1 + 2**-12, -1, []),
        ("graph", f32, 2**-127, 0, ["flush_subnormals"]),
    ],
    ids=str,
)
def test_a_programs_miss_names_the_declarations_that_would_admit_it(mode, dtype, y, got, names):
    asked = program("fused_sqrt_chain", np.zeros(2, dtype), np.array([y, 1], dtype), mode=mode)
    assert advice(asked, {RESULT: np.array([got, -1], dtype)}) == names
    assert advice(asked, {RESULT: np.array([got, nan], dtype)}) == []


def test_a_declaration_under_which_nothing_is_judged_is_no_excuse():
    """In low precision the value may overflow, and a histogram of that is undefined."""
    asked = program("histogram_summary", f32([70000]), 0)
    got = {(0, "the summary 'histogram' at step 0", "count"): np.array(2.0)}
    got |= {(0, "the summary 'histogram' at step 0", part): np.array(70000.0) for part in ("min", "max", "sum")}
    assert "value" in {miss.kind.check for miss in compare_all(asked, got).misses}
    assert advice(asked, got) == []


def test_half_is_just_enough_evidence_and_only_chosen_elements_give_any():
    assert [proves_too_little(n, 6) for n in (0, 2, 3, 6)] == [True, True, False, False]
    assert compare(expected("negative", f32([1, 2])), f32([-1, 7]), judge_only=np.array([True, False])).decisive == 1


def test_a_call_has_the_class_of_its_most_unusual_operand():
    (miss,) = compare(expected("matmul", f32([1]), f32([[1, nan]])), f32([7, nan])).misses
    assert (miss.kind.inputs, miss.is_classed_by_call) == ("nan", True)
    for asked in (evaluation("sum", f32([nan, 1])), evaluation("sum", f32([1])), evaluation("less", f32(nan), f32(1))):
        (miss,) = compare(asked.results[0], np.array(7, asked.results[0].dtypes[0].numpy)).misses
        assert not miss.is_classed_by_call


def test_where_large_floats_start():
    assert classes_of(f32([1.8e19, 1.9e19])).tolist() == classes_of(f16([16368, 16376])).tolist() == [0, LARGE]


def test_unusual_values_are_made_ordinary_from_a_class_on():
    x = f32([0, 5, -3 * 2.0**100, 3 * TINY, -inf, nan])
    assert made_ordinary(x, partial(is_from_class, LARGE)).tolist() == [0, 5, -1.5, 1.5, 1, 1]
    assert made_ordinary(x, partial(is_from_class, INFINITE)).tolist() == [*x[:4].tolist(), 1, 1]
    assert made_ordinary(c64([complex(inf, 5)]), partial(is_from_class, LARGE)).tolist() == [1 + 5j]
    assert made_ordinary(i64([2**40]), partial(is_from_class, LARGE)).tolist() == [2**40]


def test_advice_covers_a_long_result_to_its_end():
    x = np.ones(2 * CHUNK, f32)
    x[CHUNK] = 0
    got = -x
    got[CHUNK] = 0
    assert advice(evaluation("negative", x), got) == ["any_zero_sign"]
    x[CHUNK + 1] = nan
    assert advice(evaluation("negative", x), got) == ["any_zero_sign and finite_inputs"]
    x[CHUNK + 1] = 2
    assert advice(evaluation("negative", x), got) == []
    x[CHUNK + 1], x[0] = 1, 2
    assert advice(evaluation("negative", x), got) == []


@pytest.mark.parametrize("sign", [1, -1])
def test_a_mode_in_which_a_result_could_be_anything_is_no_advice(sign):
    """In float16 the divisor may be zero, so the quotient has no bound there."""
    x, y = f32([sign, sign]), f32([1e-9, 1 + 2**-12])
    asked = evaluation_of(
        builtin_specs()["random_program"],
        [x, y, x, 1.0, np.int32(0), np.int32([0, 0])],
        {"variant": "x / y"},
        Relaxations(mode="fused"),
    )
    slot = asked.results[0].slot
    assert advice(asked, {slot: f32([sign * 1e9, sign])}) == ['"mode": "low_precision"']
    assert advice(asked, {slot: f32([sign * 1e30, sign])}) == []
