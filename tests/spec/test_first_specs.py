"""Specs as a new user writes them. Each works, or is refused with its file and line."""

import re
from runpy import run_path

import numpy as np
import pytest
from membership import accepts
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.cases import cases
from opconform.conformance.generation.generator import CaseGenerator
from opconform.conformance.generation.spec_trial import try_spec
from opconform.oracle import evaluate
from opconform.spec.dtypes import DTYPES
from opconform.spec.errors import SpecError
from opconform.spec.loading.registry import load_specs

XENT = """\
op: xent
operands: {logits: [rows, v], target: {shape: [rows], below: v}, ignore: {shape: [rows], dtype: bool}}
dtypes: [float]
accuracy: {intermediates: float32}
formula: |
  hot = arange(v) == target[:, None]
  loss = logsumexp(logits) - sum(where(hot, logits, 0), axis=-1)
  grad = softmax(logits) - where(hot, 1.0, 0.0)
  return where(ignore, 0, loss), where(ignore[:, None], 0, grad)
"""
XENT_KERNEL = """
def xent(logits, target, ignore):
    x = logits.astype(np.promote_types(logits.dtype, np.float32))
    hot = np.arange(x.shape[1]) == {target}[:, None]
    top = x.max(-1, keepdims=True, initial=-np.inf)
    p, shift = np.exp(x - top), np.where(np.isinf(top), 0, top)
    loss = np.log(np.exp(x - shift).sum(-1)) + shift[:, 0] - np.where(hot, x, 0).sum(-1)
    grad = p / p.sum(-1, keepdims=True) - hot
    return np.where(ignore, 0, loss).astype(logits.dtype), np.where(ignore[:, None], 0, grad).astype(logits.dtype)
"""


FLOATS = ("float16", "bfloat16", "float32", "float64")


@pytest.mark.slow
def test_cross_entropy_passes_with_both_index_dtypes(project):
    project.kernels(XENT_KERNEL.format(target="target"))
    outcome = project("run", "-b", "kernels.py", "--spec", project.write("xent.yaml", XENT), "--profile", "quick")
    assert outcome.verdicts == {("xent", dtype): "pass" for dtype in FLOATS}, outcome.text


@pytest.mark.parametrize("dtype", FLOATS)
def test_cross_entropy_that_misreads_int32_fails(project, dtype):
    """On a run's cases, without the shrinking that would take most of a run's time."""
    path = project.write("xent.yaml", XENT)
    kernel = run_path(project.kernels(XENT_KERNEL.format(target="(target * (target.dtype == np.int64))")))["xent"]
    generator = CaseGenerator(load_specs([path])["xent"], DTYPES[dtype], Kernel(op="xent", mode="fused"), "quick", 0)
    with np.errstate(all="ignore"):
        wrong = (
            case for case, _ in cases(generator) if not accepts("xent", case.inputs, kernel(*case.inputs), specs=path)
        )
        assert next(wrong).inputs[1].dtype == np.int32


REFERENCES = """
import numpy as np
def text(x): return np.full(x.shape, "a", object)
def nothing(x): return np.full(x.shape, None, object)
def turned(x): return x * 1j
def size(x): return np.abs(x)
def total(x): return x.sum()
def twice(x): return np.array([x.sum()] * 2)
def put(ref, indices, updates):
    ref[indices] = updates
    return ref
"""
ONE = "signature: {inputs: [x]}; dtypes: [float32]"
ULP = "accuracy: {kind: ulp, ulp: 4}"
VECTOR = "operands: {x: [n]}; dtypes: [float32]"
PUT = "signature: {inputs: [ref, i, u]}; shape: scatter; mutates: ref; dtypes: [float32]; accuracy: exact"


@pytest.fixture
def written(project):
    project.write("ref.py", REFERENCES)
    return lambda fields: project.write("mine.yaml", "op: mine\n" + fields.replace("; ", "\n"))


@pytest.mark.parametrize(
    ("fields", "line", "cause"),
    [
        ("operands: {i: {shape: [n], below: n}}; dtypes: [float32]; formula: i < 3000000000", 1, "int32 indices"),
        (f"{VECTOR}; signature: {{attrs: {{a: {{default: 1, values: [2]}}, b: {{default: 3, values: [2]}}}}}}; "
         "formula: x * (1 / (a - b))", 1, "a = 2, b = 2"),
        ("operands: {x: [n]}; dtypes: [float32, int8]; signature: {attrs: {a: {default: 1, values: [300]}}}; "
         "formula: {p: x + a, q: x * x}", 1, "int8 cannot hold 300"),
        ("operands: {x: [g]}; dtypes: [float32]; signature: {attrs: {g: {default: null}}}; formula: x * x",
         4, "g is a length"),
        (f"{VECTOR}; formula: var(x, correction='a')", 4, "correction is a number"),
        ("operands: {x: [n], k: {shape: [n], below: 5}}; dtypes: [float32]; formula: scalar_summary('a', x, k)",
         1, "a step must be one number"),
        (f"{PUT}; reference: ref.py:put; monotonic: true; ---; op: other; dtypes: [float32]; "
         "operands: {x: [n], i: {shape: [n], below: n}}; formula: mine(x, i, x * 2)", 13, "needs 'combine'"),
        (f"{ONE}; {ULP}; reference: ref.py:text", 1, "'a', which is not a real number"),
        ("signature: {inputs: [x]}; dtypes: [int8]; accuracy: exact; reference: ref.py:nothing", 1, "returned None"),
        (f"{ONE}; {ULP}; reference: ref.py:turned", 1, "complex numbers for a real result"),
        (f"{ONE}; {ULP}; shape: reduce; reference: ref.py:twice", 1, r"shape \(2,\)"),
        (f"{ONE}; accuracy: {{kind: ulp, ulp: 4, special: x + 1}}; reference: ref.py:size", 4, "must be a condition"),
        (f"{ONE}; accuracy: {{kind: ulp, ulp: 4, extra: {{always: (x > 0) - (x > 1)}}}}; reference: ref.py:size",
         4, "has no value"),
        (f"{ONE}; accuracy: {{kind: ulp, ulp: 4, extra: {{always: abs(x)}}}}; shape: reduce; reference: ref.py:total",
         4, "unknown name 'x'"),
        (f"{ONE}; accuracy: {{kind: ulp, ulp: 4, norm_ulp: 2}}; shape: reduce; reference: ref.py:total", 4, "by norm"),
        ("like: exp; dtypes: [int32]", 1, "no true values in int32"),
        ("like: exp; dtypes: [complex64]", 1, "no true values in complex64"),
        ("like: bitwise_and; dtypes: [float32]", 1, "no true values in float32"),
        ("like: add; dtypes: [float32]; result: {float: [int32]}", 1, "in int32 for float32"),
        ("like: floor; shape: reduce", 1, "shape: reduce"),
        ("like: take; shape: broadcast", 1, "shape: broadcast"),
        ("like: take; result: {float: [int8]}", 3, "keeps its dtype"),
        ("like: argmax; result: {all: [int32]}", 3, "gives int64"),
        ("like: astype; signature: {inputs: [x], attrs: {dtype: {default: int8, values: [fp8]}}}", 3, "'fp8'"),
        ("like: var; signature: {inputs: [x], attrs: {correction: {default: null}}}", 3, "correction is a number"),
        ("like: sum; signature: {inputs: [x], attrs: {axis: {default: last}}}", 3, "axis is None or whole"),
        ("like: matmul; domain: {float: x > y}", 3, "names one operand"),
    ],
    ids=lambda value: str(value)[-30:],
)  # fmt: skip
def test_refused_with_file_and_line(written, fields, line, cause):
    path = written(fields)
    with pytest.raises(SpecError, match=rf"{re.escape(str(path))}:{line}: .*{cause}"):
        spec = load_specs([path])["mine"]
        try_spec(spec)
        evaluate("mine", *[np.ones(3, spec.dtypes[0].numpy)] * len(spec.inputs), specs=path)


@pytest.mark.parametrize(
    ("fields", "inputs", "right", "wrong"),
    [
        ("operands: {x: [n], k: {shape: [], below: n}}; dtypes: [float32]; formula: where(arange(n) < k, x, 0)",
         [np.float32([5, 6]), np.int32(1)], np.float32([5, 0]), np.float32([5, 6])),
        (f"signature: {{inputs: [x]}}; dtypes: [complex64]; result: {{complex: [float32]}}; {ULP}; "
         "reference: ref.py:size", [np.complex64([3 + 4j])], np.float32([5]), np.float32([3])),
        (f"{PUT}; reference: ref.py:put",
         [np.float32([1, 2]), np.int32([1]), np.float32([7])], np.float32([1, 7]), np.float32([7, 2])),
        ("like: exp; signature: {inputs: [x], attrs: {block: {default: 64}}}",
         [np.float32([0])], np.float32([1]), np.float32([2])),
        ("like: add; signature: {inputs: [x, y], attrs: {block: {default: 64}}}",
         [np.int8([1]), np.int8([2])], np.int8([3]), np.int8([4])),
        ("like: round; dtypes: [complex64]", [np.complex64([1.2 + 2.7j])], np.complex64([1 + 3j]), np.complex64([1])),
        (f"{ONE}; shape: search; combine: larger; accuracy: exact", [np.float32([1, 3, 2])], np.int64(1), np.int64(2)),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "",
)  # fmt: skip
@pytest.mark.parametrize("allows", [[], ["fast_math"]], ids=str)
def test_works(written, fields, inputs, right, wrong, allows):
    given = {"specs": written(fields), "allows": allows}
    assert accepts("mine", inputs, right, **given)
    assert not accepts("mine", inputs, wrong, **given)
