"""Each fault's witness proves it wrong with no search: by NumPy in float64 and plain checks, and by the oracle."""

import copy
import inspect
from collections import Counter
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from corpus import rewriting
from corpus.references import is_float, reference
from corpus.registry import UNSEEN, forget, load
from corpus.witness import SAME, TURNED, built
from membership import assert_accepted
from opconform.backends.numpy_cpu.backend import FUNCTIONS
from opconform.oracle.api import evaluation_of
from opconform.oracle.results import ONLY_RESULT
from opconform.oracle.verdict import verdict
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations

FAULTS, SPECS = load("faults"), builtin_specs()
# Those of an unseen batch go by number, since a name would give the fault away.
EVERY_FAULT = FAULTS | {f"{batch}-{at}": each for batch in UNSEEN for at, each in enumerate(load(batch).values())}
MEMORY_CHECKS = {"guard", "input_changed", "in_place", "not_updated", "aliasing", "overwritten"}
# From docs/ops.md, and a generous figure for the layers. The witnesses of other ops have one right answer.
ULP_LIMITS = {
    2: "log1p rsqrt",
    3: "exp expm1 log log2 log10",
    4: "sin cos asin acos sinh cosh asinh acosh hypot",
    5: "tan atan tanh atanh pow",
    6: "atan2",
    8: "sigmoid logaddexp lgamma mean var",
    16: "erf erfc softmax log_softmax logsumexp layer_norm rms_norm gelu silu silu_and_mul softplus rope attention",
    32: "scaled_dot_product_attention varlen_attention paged_attention group_norm batch_norm cross_entropy",
    128: "igamma igammac",
}
# For subtle witnesses, in units of the RMS error of the correctly rounded result. Op-by-op rounding stays under them.
RMS_LIMITS = {"attention": 5, "softmax": 4}
RMS_LIMIT, FLOAT32_RMS_LIMIT, BIAS_LIMIT = 3, 64, 1


@pytest.fixture(autouse=True)
def fresh_state():
    forget()
    with np.errstate(all="ignore"):
        yield


def difference(op, got, want):
    """The check that `got` fails, if any."""
    if isinstance(want, tuple | list):
        if len(got) != len(want):
            return "summary"
        return next(filter(None, (difference(op, *pair) for pair in zip(got, want, strict=True))), None)
    got, want = np.asarray(got), np.asarray(want)
    if got.dtype != want.dtype or got.shape != want.shape:
        return "dtype" if got.dtype != want.dtype else "shape"
    if np.iscomplexobj(want):
        return difference(op, (got.real, got.imag), (want.real, want.imag))
    if not is_float(want):
        return None if np.array_equal(got, want) else "value"
    limit = next((ulp for ulp, ops in ULP_LIMITS.items() if op in ops.split()), 0)
    limit, info = min(limit, 1) if want.itemsize == 2 else limit, ml_dtypes.finfo(want.dtype)
    got, want = got.astype(float), want.astype(float)
    ulp = np.maximum(np.ldexp(float(info.eps), np.frexp(want)[1] - 1) * (want != 0), float(info.smallest_subnormal))
    if not np.all((got == want) | (np.abs(got - want) <= limit * ulp) | (np.isnan(got) & np.isnan(want))):
        return "value"
    return "zero_sign" if np.any((want == 0) & (np.signbit(got) != np.signbit(want))) else None


def error_ratios(got, true, affected):
    """The RMS error, and the mean error away from zero, over the RMS error of the correctly rounded result."""
    error, least = ((x.astype(float) - true)[affected] for x in (got, true.astype(got.dtype)))
    unit = np.sqrt(np.mean(least**2))
    return np.sqrt(np.mean(error**2)) / unit, np.mean(error * np.sign(true[affected])) / unit


def subtle_difference(op, got, true, affected):
    rms, bias = error_ratios(got, true, affected)
    if got.itemsize > 2:
        return None if rms <= FLOAT32_RMS_LIMIT else "value"
    return None if rms <= RMS_LIMITS.get(op, RMS_LIMIT) and abs(bias) <= BIAS_LIMIT else "value"


def conforms_on_random_data(op, inputs, got, attrs):
    evaluation = evaluation_of(SPECS[op], inputs, attrs, Relaxations(mode=SPECS.plain_mode(op)))
    return verdict(replace(evaluation, tests_noise=True), {ONLY_RESULT: got}).conforms


def operands_of(call, dtype, earlier):
    """An array of the call before is filled again where it fits, as a caller's buffer would be."""
    operands = []
    for at, given in enumerate(call.operands):
        if given is SAME or given is TURNED:
            x = operands[0] if given is SAME else operands[0].mT
        else:
            x = given if isinstance(given, tuple) else built(given, dtype)
        if earlier and isinstance(x, np.ndarray) and (x.shape, x.strides) == (earlier[at].shape, earlier[at].strides):
            earlier[at][...] = x
            x = earlier[at]
        operands.append(x)
    return operands


def around(x):
    """The bytes of an array's buffer, with its own elements zeroed."""
    whole = (x if x.base is None else x.base).reshape(-1).view(np.uint8)
    kept = whole.copy()
    np.ndarray(x.shape, x.dtype, kept, x.ctypes.data - whole.ctypes.data, x.strides)[...] = 0
    return kept.tobytes()


def garbage(shape, dtype=float, order="C"):
    return np.full(shape, 77).astype(dtype, order)


def updated_operands(spec, dtype, attrs, operands):
    """Those that a formula writes beside its result, as running statistics are."""
    if not spec.formula or spec.in_place:
        return []
    return [operands[at] for at in spec.formula.program(DTYPES[dtype], attrs).written]


def kernel_call(fault, call, operands, earlier_result):
    """The result, the right result, and the memory check that the call fails."""
    spec, dtype = SPECS[fault.op], fault.dtypes[0]
    attrs, before = spec.with_defaults(call.attrs), copy.deepcopy(operands)
    want = reference(fault.op, dtype, before, attrs)
    want = want if call.want is None else np.array(call.want, want.dtype)
    written, out = operands[0] if spec.in_place else None, {}
    if "out" in inspect.signature(fault.function).parameters:
        written = out["out"] = garbage(want.size + 64, want.dtype)[: want.size].reshape(want.shape)
    guards, kept = written is not None and around(written), copy.deepcopy(earlier_result)
    updated = [(x, x.copy()) for x in updated_operands(spec, dtype, attrs, operands)]
    passed = {name: value for name, value in attrs.items() if not spec.attrs[name].implied}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np, "empty", garbage)
        patch.setattr(np, "empty_like", lambda x: garbage(np.shape(x), x.dtype))
        returned = fault.function(*operands, **passed, **out)
    read = [(x, old) for x, old in zip(operands, before, strict=True) if isinstance(x, np.ndarray) and x is not written]
    read = [(x, old) for x, old in read if not any(x is each for each, _ in updated)]
    if any(np.array_equal(x, old) for x, old in updated):
        return returned, want, "not_updated"
    failed = {
        "guard": written is not None and around(written) != guards,
        "input_changed": any(x.tobytes() != old.tobytes() for x, old in read),
        "in_place": written is not None and returned is not None and difference("", returned, written),
        "aliasing": isinstance(returned, np.ndarray) and any(np.shares_memory(returned, x) for x, _ in read),
        "overwritten": written is None and kept is not None and difference("", earlier_result, kept),
    }
    return returned if written is None else written, want, next(filter(failed.get, failed), None)


def kernel_witness(fault):
    """The check that the last call fails, and the oracle's arguments, with the result and the right one."""
    operands = got = None
    for call in fault.witness:
        operands = operands_of(call, fault.dtypes[0], operands)
        inputs = copy.deepcopy(operands)
        got, want, check = kernel_call(fault, call, operands, got)
    found = difference(fault.op, got, want)
    if found in (None, "value") and call.affected is not None:
        true = reference(fault.op, "float64", inputs, SPECS[fault.op].with_defaults(call.attrs))
        found = subtle_difference(fault.op, got, true, call.affected)
    return check or found, fault.op, inputs, call.attrs, got, want


def compiler_witness(fault):
    """The right result is that of the same program, op by op."""
    op, attrs, operands = fault.witness[0].op, fault.witness[0].attrs, None
    program = SPECS[op].formula.program(DTYPES[fault.dtypes[0]], SPECS[op].with_defaults(attrs))
    compiled = fault.function(program)

    def results(function, arrays):
        outputs = function(*(x.item() if given.scalar else x for given, x in zip(program.inputs, arrays, strict=True)))
        outputs = outputs or tuple(arrays[at] for at in program.written)
        return outputs if len(outputs) > 1 else outputs[0]

    for call in fault.witness:
        operands = operands_of(call, fault.dtypes[0], operands)
        inputs = copy.deepcopy(operands)
        got, want = results(compiled, operands), results(rewriting.run(program), copy.deepcopy(inputs))
    return difference(op, got, want), op, inputs, {**attrs, "mode": fault.declared["mode"]}, got, want


@pytest.mark.parametrize("fault", EVERY_FAULT.values(), ids=EVERY_FAULT)
@pytest.mark.slow
def test_the_witness_proves_the_fault(fault):
    check, op, inputs, attrs, got, want = (compiler_witness if fault.is_compiler else kernel_witness)(fault)
    assert check == fault.check
    assert_accepted(op, inputs, want, **attrs)
    if fault.witness[-1].affected is not None:
        # Whether a subtle fault is refused is what an unseen batch measures.
        assert fault.folder in UNSEEN or not conforms_on_random_data(op, inputs, got, attrs)
    elif check not in MEMORY_CHECKS:
        with pytest.raises(AssertionError, match="does not conform"):
            assert_accepted(op, inputs, got, **attrs)


@pytest.mark.parametrize("fault", EVERY_FAULT.values(), ids=EVERY_FAULT)
def test_the_witness_proves_nothing_of_the_numpy_backend(fault):
    def kernel(*operands, **attrs):
        if not SPECS[fault.op].formula:
            attrs = {"to": attrs["dtype"]} if "dtype" in attrs else attrs
            return np.asarray(FUNCTIONS[fault.op](*operands, **attrs))
        attrs = fault.witness[-1].attrs | attrs  # A kernel is not passed the implied ones.
        program = SPECS[fault.op].formula.program(DTYPES[fault.dtypes[0]], SPECS[fault.op].with_defaults(attrs))
        outputs = rewriting.run(program)(*operands)
        return outputs if len(outputs) > 1 else outputs[0]

    if fault.is_compiler:
        assert compiler_witness(replace(fault, function=rewriting.run))[0] is None
    else:
        assert kernel_witness(replace(fault, function=kernel))[0] is None


def test_every_family_has_several_faults():
    assert len(FAULTS) >= 190
    assert min(Counter(fault.family for fault in FAULTS.values()).values()) >= 3
    assert len(load("correct")) >= 60
