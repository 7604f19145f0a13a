"""Formulas in specs: what they mean, and what is said of a wrong one."""

import numpy as np
import pytest
from membership import assert_accepted
from opconform.oracle import OpconformError, evaluate
from opconform.spec.errors import SpecError
from opconform.spec.loading.registry import builtin_specs, load_specs

SPEC = """\
op: mine
operands:
  x: [..., n]
  w: [n]
dtypes: [float32, int32]
formula: |
  t = x * w
  return t + 1
"""
X, W = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.float32([1, -2, 3, 0.5])


@pytest.fixture
def value(project):
    def value(formula, *inputs, operands="{x: [..., n], w: [n]}", more="", **attrs):
        body = formula.replace("\n", "\n  ")
        path = project.write(
            "mine.yaml", f"op: mine\noperands: {operands}\ndtypes: [float]\n{more}\nformula: |\n  {body}\n"
        )
        return evaluate("mine", *(inputs or (X, W)), specs=path, **attrs)

    return value


@pytest.mark.parametrize(
    "expression",
    [
        "x[1]", "x[-1, :, 0]", "x[..., 1:]", "x[:, None, ::-1]", "x[None, ..., None, -2]", "x[0, ..., ::-2, :n // 2]",
        "x.T", "x.transpose(1, 0, 2)", "x.reshape(-1, n)", "x.sum(-1) / n", "x.sum(axis=(0, 2), keepdims=True)",
        "(x > 5) & (x != 7) | ~(w < 3)", "x * (w > 0)", "-x % 5 // 2", "x.shape[1] * w", "(x - w) ** 2",
    ],
)  # fmt: skip
def test_an_expression_means_what_it_does_in_numpy(value, expression):
    np.testing.assert_array_equal(value(expression), eval(expression, {"x": X, "w": W, "n": 4}), strict=True)


def test_batch_axes_stay_in_front(value):
    np.testing.assert_array_equal(value("reshape(x, (..., 2, -1)).mT"), X.reshape(2, 3, 2, 2).swapaxes(-1, -2))


def test_several_outputs_of_mixed_dtypes(value):
    operands = "{x: [n], w: {shape: [n], dtype: float32}, ids: {shape: [k], below: n}}"
    wide, narrow, joined = value(
        "y = x * w\nreturn y, y.astype(dtype), concat([x[ids], x])", np.float16([1, 2]), [3, 4], [1], operands=operands
    )
    assert [(x.dtype.name, x.tolist()) for x in (wide, narrow, joined)] == [
        ("float32", [3, 8]),
        ("float16", [3, 8]),
        ("float16", [2, 1, 2]),
    ]


def test_intermediates_keep_a_norm_of_300s_from_overflowing(project):
    spec = "op: norm\noperands: {x: [n]}\ndtypes: [float16]\nformula: x / sqrt(sum(x * x) / n)\n"
    x, zeros = np.full(4, 300, np.float16), np.zeros(4, np.float16)
    assert_accepted("norm", [x], zeros, specs=project.write("any.yaml", spec))
    with pytest.raises(AssertionError, match="allowed: 1"):
        assert_accepted(
            "norm", [x], zeros, specs=project.write("wide.yaml", spec + "accuracy: {intermediates: float32}")
        )


def test_input_ulp_moves_the_inputs(project):
    spec = "op: gap\noperands: {x: [], y: []}\ndtypes: [float32]\nformula: x - y\n"
    inputs, result = [np.float32(1.5)] * 2, np.float32(2**-22)
    assert_accepted("gap", inputs, result, specs=project.write("moved.yaml", spec + "accuracy: {input_ulp: 1}"))
    with pytest.raises(AssertionError):
        assert_accepted("gap", inputs, result, specs=project.write("fixed.yaml", spec))


def test_input_ulp_moves_the_operands_of_a_called_formula_alone(project):
    gap = "{op: gap, operands: {x: [], y: []}, dtypes: [float32], accuracy: {input_ulp: 1}, formula: x - y}"
    both = "{op: both, operands: {x: [], y: []}, dtypes: [float32], formula: 'gap(x, y), x - y'}"
    specs, inputs = project.write("both.yaml", f"{gap}\n---\n{both}"), [np.float32(1.5)] * 2
    assert_accepted("both", inputs, (np.float32(2**-22), np.float32(0)), specs=specs)
    for wrong in ((2**-21, 0), (0, 2**-22)):
        with pytest.raises(AssertionError):
            assert_accepted("both", inputs, tuple(np.float32(wrong)), specs=specs)


def test_a_formula_calls_composites_and_attributes_choose_branches(value):
    formula = "if flip:\n  x = x[::-1]\nreturn fused_sqrt_chain(x, x) * scale"
    more = "signature: {attrs: {flip: {default: false}, scale: {default: 2}}}"
    assert value(formula, np.float32([4, 9]), operands="{x: [n]}", more=more, flip=True).tolist() == [-24, -12]


def test_a_number_that_a_loop_turns_into_a_tensor(value):
    assert (
        value("total = 0\ni = 0\nwhile i < n:\n  total += w * w[i]\n  i += 1\nreturn total").tolist()
        == (W * 2.5).tolist()
    )


def test_an_augmented_assignment_broadcasts_into_its_target(value):
    before = X.copy()
    np.testing.assert_array_equal(value("x += w"), X + W)
    np.testing.assert_array_equal(X, before)


def test_numbers_tuples_and_strings_follow_python():
    big = 2**62 + 2**9 + 1
    assert evaluate("augmented_number_number", big, 3, variant="div") == big / 3 != float(big) / 3
    assert evaluate("augmented_number_number", -7, 2, variant="floordiv") == -4
    assert evaluate("augmented_tuple", (1,), (2, 3)) == (1, 2, 3)
    assert evaluate("augmented_string", "\u4e2d", "\0b") == "\u4e2d\0b"
    with pytest.raises(OpconformError, match="is no int64"):
        evaluate("augmented_number_number", big, 2, variant="mul")


def test_csr_results_and_malformed_input():
    indptr, indices, values, shape = evaluate("csr_while", 3, 0, [0, 1, 2], [0, 1], np.float32([1, 2]), (2, 6))
    assert (indptr.tolist(), indices.tolist(), values.tolist(), shape) == ([0, 1, 2], [0, 1], [24, 32], (2, 6))
    with pytest.raises(OpconformError, match="malformed CSR"):
        evaluate("csr_copy", [0, 2], [1, 1], values, (1, 2))
    with pytest.raises(AssertionError, match="indices of the result"):
        assert_accepted("csr_copy", [indptr, indices, values, shape], (indptr, indices[::-1], values, shape))


def histogram(**changes):
    fields = {"count": 4, "min": 0, "max": 4, "sum": 7, "edges": [0, 2, 4], "buckets": [2, 2]}
    return [("histogram", 5, fields | changes)]


@pytest.mark.parametrize(
    ("records", "problem"),
    [
        (histogram(), None),
        (histogram(buckets=[3, 1]), None),
        (histogram(edges=[-np.inf, 0.5, 9], buckets=[1, 3]), None),
        (histogram(buckets=[1, 3]), "buckets"),
        (histogram(buckets=[2, 1]), "buckets"),
        (histogram(edges=[0, 2, 3.5]), "edges"),
        (histogram(edges=[4, 2, 0]), "ascending"),
        (histogram(sum=7.001), "sum"),
        (histogram(min=1), "min"),
        (histogram(count=3), "count"),
        (histogram() * 2, "twice"),
        ([], "not recorded"),
        ([*histogram(), ("histogram", 4, 1.0)], "step 4 was recorded"),
    ],
)
def test_a_histogram_agrees_with_its_own_edges(records, problem):
    if problem:
        with pytest.raises(AssertionError, match=problem):
            assert_accepted("histogram_summary", [np.float32([0, 1, 2, 4]), 5], records)
    else:
        assert_accepted("histogram_summary", [np.float32([0, 1, 2, 4]), 5], records)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("x * w", "x * weight", 7, "unknown name 'weight'"),
        ("t + 1", "sqr(t)", 8, "did you mean 'sqrt'"),
        ("t + 1", "sqrt(t)", 8, "in int32, sqrt does not take"),
        ("t + 1", "t * 0.5", 8, "int32 cannot hold 0.5"),
        ("t + 1", "np.square(t)", 8, "without 'np.'"),
        ("t + 1", "t ^ 2", 8, "write a power as **"),
        ("t + 1", "t \u2212 1", 8, "U+2212"),
        ("t + 1", "__import__('os').getcwd()", 8, "unknown op"),
        ("t + 1", "sum(t, axes=0)", 8, "did you mean 'axis'"),
        ("t + 1", "t / t + 1", 8, "can only be returned"),
        ("t + 1", "9 ** 9 ** 9", 8, "no value"),
        ("t + 1", "mine(t, w)", 6, "circle"),
        ("t + 1", "-" * 70 + "t", 6, "60 levels"),
        ("t + 1", "t" + " + t" * 5000, 6, "20,000 characters"),
        ("t = x * w", "x[0] = 1", 7, "scatter_update"),
        ("return t + 1", "t = t + 1", 6, "no result"),
        ("return t + 1", "while t: pass", 8, "expected a condition"),
        ("w: [n]", "w: float32[n]", 4, "{shape: [n], dtype: float32}"),
        ("w: [n]", "w: {shape: [n], dtyp: bool}", 4, "did you mean 'dtype'"),
        ("w: [n]", "w: [n / 2]", 4, "a dimension is"),
        ("w: [n]", "n: [n]", 2, "both an operand and a dimension"),
        ("int32]", "complex64]", 5, "complex"),
        ("int32]", "int32]\naccuracy: {kind: ulp, ulp: 2}", 6, "derived"),
    ],
)
def test_a_bad_formula_gets_file_line_and_cause(project, old, new, line, cause):
    with pytest.raises(SpecError) as caught:
        load_specs([project.write("mine.yaml", SPEC.replace(old, new, 1))])
    assert f"mine.yaml:{line}: " in str(caught.value)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("w: [n]", "w: [m]", "does not fit its operands"),
        (
            "t + 1\n",
            "t + 1\nexamples: [{inputs: [[2], [3]], expect: [6]}]",
            "mine.yaml:9: in int32, this example disagrees",
        ),
    ],
)
def test_the_spec_is_blamed_and_not_the_kernel(project, old, new, cause):
    project.write("mine.yaml", SPEC.replace(old, new))
    project.kernels("def mine(x, w): return x * w + 1")
    outcome = project.check("--spec", "mine.yaml")
    assert (outcome.status, cause in outcome.text) == (2, True), outcome.text


def test_an_op_of_the_users_must_say_where_it_is_monotonic(project):
    project.write("ops/truth.py", "from numpy import exp")
    own = "op: exp\nsignature: {inputs: [x]}\ndtypes: [float]\nreference: truth.py:exp\naccuracy: {kind: ulp, ulp: 3}\n"
    project.write("ops/silu.yaml", "op: silu\noperands: {x: [...]}\ndtypes: [float]\nformula: x * (1 / (1 + exp(-x)))")
    with pytest.raises(SpecError, match="monotonic"):
        load_specs([project.write("ops/exp.yaml", own).parent])
    folder, x = (
        project.write("ops/exp.yaml", own + "monotonic: true").parent,
        np.linspace(-20, 20, 999, dtype=np.float32),
    )
    assert_accepted("silu", [x], x / (1 + np.exp(-x)), specs=folder)
    with pytest.raises(AssertionError):
        assert_accepted("silu", [x], x / 2 * (1 + np.tanh(x / 2)), specs=folder)


def test_an_op_with_its_own_reference_does_not_inherit_where_it_is_monotonic(project):
    project.write("ops/truth.py", "from numpy import sin")
    project.write("ops/outer.yaml", "op: outer\noperands: {x: [...]}\ndtypes: [float]\nformula: wave(x * 3)")
    with pytest.raises(SpecError, match="monotonic"):
        load_specs([project.write("ops/wave.yaml", "{op: wave, like: tanh, reference: 'truth.py:sin'}").parent])
    assert load_specs([project.write("ops/wave.yaml", "{op: wave, like: tanh}").parent])["wave"].turns == ()


def test_a_users_older_spec_takes_the_place_of_a_built_in_program(project):
    assert not load_specs([project.write("mine.yaml", "{op: csr_sum, like: sum}")])["csr_sum"].formula


def test_every_built_in_formula_has_a_program_in_each_dtype():
    for spec in (spec for spec in builtin_specs().values() if spec.formula):
        variants = [spec.formula.variants(dtype, spec.defaults) for dtype in spec.dtypes]
        assert all(variants)
        assert max(map(len, variants)) == len(spec.formula.texts)


def test_an_operands_dtype_is_the_declared_one_under_intermediates(value):
    x, operands = np.float16([1, 2, 3, 4]), "{x: [2 * h]}"
    results = value(
        "x[:h].astype(x.dtype), x, x.astype(float32)", x, operands=operands, more="accuracy: {intermediates: float32}"
    )
    assert [(each.dtype.name, each.size) for each in results] == [("float16", 2), ("float16", 4), ("float32", 4)]


def test_shapes_must_be_as_declared(value):
    with pytest.raises(OpconformError, match="w cannot have the shape"):
        value("x * w", X, W[:1])


def test_names_that_enter_a_loop_as_one_value_can_part(value):
    code = "a = x\nb = a\ni = 0\nwhile i < 2:\n    b = a\n    a = a + 1\n    i += 1\nreturn b"
    np.testing.assert_array_equal(value(code), X + 1)
