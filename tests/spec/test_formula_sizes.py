"""A formula that is too large for a run is refused before anything large is made."""

import tracemalloc

import numpy as np
import pytest
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.cases import cases
from opconform.conformance.generation.generator import CaseGenerator
from opconform.conformance.generation.spec_trial import try_spec
from opconform.oracle import assert_conforms, evaluate
from opconform.spec.dtypes import FLOAT32
from opconform.spec.errors import SpecError
from opconform.spec.loading.registry import load_specs

PAIR = "signature: {attrs: {a: {default: 2, values: [4096]}, b: {default: 2, values: [4096]}}}"


def written(project, operands, formula, more=""):
    body = formula.replace("\n", "\n  ")
    text = f"# mine\nop: f\noperands: {operands}\ndtypes: [float32]\n{more}\nformula: |\n  {body}\n"
    return project.write("f.yaml", text)


def generator(path, **declared):
    return CaseGenerator(load_specs([path])["f"], FLOAT32, Kernel(op="f", mode="fused", **declared), "quick", 0)


@pytest.mark.parametrize(
    ("operands", "formula", "more", "figure"),
    [
        ("{x: [n, 4096, 11008]}", "x * x", "", "90,177,536"),
        ("{x: [n]}", "x * sum(astype(arange(10000000000), float32))", "", "10,000,000,000"),
        ("{x: [m, 4096], w: [4096, 11008]}", "x @ w", "", "45,088,768"),
        ("{x: [60000], y: [60000]}", "x[:, None] * y", "", "3,600,000,000"),
        ("{x: [60000]}", "x[:, None] < x", "", "3,600,000,000"),
        ("{x: [60000, 1], y: [1, 60000]}", "x @ y", "", "3,600,000,000"),
        ("{x: [2, 60000], i: {shape: [60000], below: 2}}", "x[i]", "", "3,600,000,000"),
        ("{a: {form: csr, shape: [60000, 60000]}}", "csr_sum(a)", "", "3,600,000,000"),
        ("{x: [n]}", "sum(reshape(x, (12, -1))) * arange(10 ** 10)", "", "10,000,000,000"),
        ("{x: [n, g]}", "x * x", "signature: {attrs: {g: {default: 4, values: [1000000000]}}}", "2,000,000,000"),
        ("{x: [n]}", "sum(x) * arange(g)", "signature: {attrs: {g: {default: 1000000000}}}", "1,000,000,000"),
        ("{x: [n, a, b]}", "x * x", PAIR, "33,554,432"),
    ],
)
def test_too_large_in_every_case(project, operands, formula, more, figure):
    spec = load_specs([written(project, operands, formula, more)])["f"]
    tracemalloc.start()
    try:
        with pytest.raises(SpecError, match=rf"f\.yaml:2: .* {figure} elements .* 4,194,304\. Name .* --shape"):
            try_spec(spec)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("k", ["{form: number, dtype: int64}", "{shape: [], below: 2000000000}"])
def test_too_large_for_some_values(project, k):
    with pytest.raises(SpecError, match=r"f\.yaml:2: .* past the limit of 16,777,216.* 'below'"):
        list(cases(generator(written(project, f"{{x: [n], k: {k}}}", "sum(x) * arange(k)"))))


def test_invalid_input_that_would_make_a_huge_value_is_not_the_fault_of_the_spec(project):
    path = written(project, "{x: [n], k: {shape: [], below: n}}", "x[k] * arange(k)")
    assert any(case.call.invalid for case, _ in cases(generator(path), invalid=True))


def test_a_length_that_the_kernel_fixes_counts(project):
    path = written(project, "{x: [n, g]}", "x * x", "signature: {attrs: {g: {default: 2}}}")
    with pytest.raises(SpecError, match=r"2,000,000,000 elements .* g = 1000000000"):
        generator(path, attrs={"g": 10**9})
    assert max(case.elements for case, _ in cases(generator(path, attrs={"g": 1000}))) <= 2**21


def test_the_limit_itself_is_taken(project):
    path = written(project, "{x: [m, 2048], w: [2048, 2048]}", "x @ w")
    assert next(cases(generator(path)))[0].inputs[1].shape == (2048, 2048)


def test_a_run_exits_with_2(project):
    project.kernels("def f(x, w): return x @ w")
    outcome = project.check("--spec", written(project, "{x: [m, 4096], w: [4096, 11008]}", "x @ w"))
    assert outcome.status == 2
    assert "f.yaml:2: f has a value of 45,088,768 elements" in outcome.text


def test_the_users_own_arrays_have_no_limit(project):
    path = written(project, "{x: [5, 1024, 1024]}", "x[0, 0, :2] + 1")
    x = np.ones((5, 1024, 1024), np.float32)
    assert evaluate("f", x, specs=path).tolist() == [2, 2]
    assert_conforms("f", [x], np.float32([2, 2]), specs=path)
    with pytest.raises(SpecError, match="5,242,880"):
        try_spec(load_specs([path])["f"])
