"""What `finite_inputs` leaves out: inputs that are not normal numbers or zero, and values that leave the normal range.

It narrows the cases, as a domain does, and changes no accepted set. Three things stay in, since real calls have them:
an infinity that the formula writes, a branch that `where` does not choose, and an underflow that changes no result,
as that of exp(x - max) in a softmax.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import frexp

import numpy as np

from ..spec.dtypes import FLOAT16, Array, DType, dtype_of
from ..spec.literals import widen
from ..spec.op import OpSpec
from ..spec.relaxations import Relaxations
from .evaluation import Evaluation
from .intervals.bounds import Bounds, Invalid, Unjudged
from .intervals.extents import Oversized
from .intervals.normal_range import RangeInterpreter
from .intervals.sparse import Csr
from .results import PointResult
from .sets.accepted import Intervals
from .sets.widening import is_subnormal


def is_left_out(evaluation: Evaluation) -> bool:
    """Whether the kernel declares `finite_inputs`, and the call has anything outside that."""
    if not evaluation.relaxations.is_finite:
        return False
    has_bad_input = any(_is_bad_input(evaluation, x).any() for x in evaluation.inputs)
    return has_bad_input or bool(outside_normal_range(evaluation).any())


def outside_normal_range(evaluation: Evaluation) -> Array:
    """Marks the results that come of a value outside the range. It is 0-d unless they all have one shape.

    Raises Invalid for a call that is outside the contract anyway.
    """
    outside, forward = _outside(evaluation), evaluation.spec.forward
    if not forward or forward.gradients or (not outside.ndim and outside):
        return outside
    # A backward pass drops what it does not read, and g / x is no gradient of log(x) where x is negative.
    inputs, attrs = evaluation.inputs[: len(forward.inputs)], {name: evaluation.attrs[name] for name in forward.attrs}
    undefined = _outside(replace(evaluation, spec=forward, inputs=inputs, attrs=attrs, scalar=None))
    is_aligned = forward.is_pointwise(evaluation.dtype) and undefined.shape == outside.shape  # Nothing is broadcast.
    return outside | (undefined if is_aligned else undefined.any())


def _outside(evaluation: Evaluation) -> Array:
    spec, dtypes = evaluation.spec, [dtype_of(x) for x in evaluation.inputs]
    if not any(dtype.is_inexact for dtype in dtypes):
        return np.zeros((), bool)
    is_users = not isinstance(spec.reference, str)
    with np.errstate(all="ignore"):
        if not spec.formula and (spec.is_elementwise or evaluation.dtype.kind == "complex" or is_users):
            return _outside_for_points(evaluation)
        try:
            masks = _outside_for_program(evaluation)
        except Oversized:  # The evaluation itself reports that.
            return np.zeros((), bool)
        except Invalid:
            raise
        except Unjudged:
            return np.ones((), bool)
    if len({mask.shape for mask in masks}) == 1 and not evaluation.program.records:
        return np.asarray(reduce(np.logical_or, masks))
    return np.asarray(any(mask.any() for mask in masks))


def _by_part(test: Callable[[Array, DType], Array], values: Array) -> Array:
    dtype, wide = dtype_of(values), widen(values)
    if dtype.kind == "complex":
        return test(wide.real, dtype.component) | test(wide.imag, dtype.component)
    return test(wide, dtype) if dtype.kind == "float" else np.zeros(values.shape, bool)


def _may_be_tiny(evaluation: Evaluation, dtype: DType) -> bool:
    return dtype is FLOAT16 and evaluation.relaxations.takes_float16_subnormals


def _is_too_small(evaluation: Evaluation, x: Array, dtype: DType) -> Array:
    return np.zeros(x.shape, bool) if _may_be_tiny(evaluation, dtype) else is_subnormal(x, dtype)


def _is_bad_input(evaluation: Evaluation, values: Array) -> Array:
    return _by_part(partial(_is_bad_number, evaluation), values)


def _is_bad_number(evaluation: Evaluation, x: Array, dtype: DType) -> Array:
    return ~(np.abs(x) < evaluation.spec.finite_limit(dtype)) | _is_too_small(evaluation, x, dtype)


def _is_abnormal(evaluation: Evaluation, values: Array) -> Array:
    return _by_part(lambda x, dtype: ~np.isfinite(x) | _is_too_small(evaluation, x, dtype), values)


def _outside_for_points(evaluation: Evaluation) -> Array:
    """For one op whose best values tell. Those are far faster to find than its sets, which a sweep notices."""
    spec, inputs = evaluation.spec, evaluation.inputs
    point = PointResult(spec, evaluation.dtype, inputs, evaluation.attrs, Relaxations())
    gives, bad = point.dtypes[-1], [_is_bad_input(evaluation, x) for x in inputs]
    if 0 in point.shape:
        return np.zeros((), bool)
    if not spec.is_elementwise:
        best = np.concatenate([each.best for _, each in point.accepted(gives)])
        return _is_abnormal(evaluation, best).reshape(point.shape) | any(each.any() for each in bad)
    best = np.concatenate([values for _, values in point.best(gives)])
    outside = _is_abnormal(evaluation, best)
    if (
        gives.kind == "float"
        and not _may_be_tiny(evaluation, gives)
        and (zeros := np.flatnonzero(widen(best) == 0)).size
    ):
        at_zeros = replace(point, inputs=[column[zeros] for column in point.columns])
        for start, accepted in at_zeros.accepted(gives):
            assert isinstance(accepted, Intervals)
            outside[zeros[start : start + accepted.best.size]] = _has_vanished(accepted)
    return np.asarray(reduce(np.logical_or, bad, outside.reshape(point.shape)))


def _has_vanished(zeros: Intervals) -> Array:
    """Tells an underflow from a true zero. Where even the oracle's number underflowed, the set is still a range."""
    signs = [low < high for low, high in zeros.spans]
    if zeros.truth is not None:
        signs += [zeros.truth.rounded(zeros.dtype, way) != 0 for way in ("down", "up")]
    return reduce(np.logical_or, signs, np.zeros(zeros.best.size, bool))


def _outside_for_program(evaluation: Evaluation) -> list[Array]:
    spec, is_pointwise = evaluation.spec, evaluation.spec.is_pointwise(evaluation.dtype)
    interpreter = partial(RangeInterpreter, evaluation.program, spec.ops, evaluation.most, is_pointwise)
    plain = interpreter(flushes=False)
    results = list(_results(evaluation, plain))
    masks = [x.uncertain for x in results]
    if "csr" in map(plain.program.forms.get, plain.program.outputs):  # Its other parts have other shapes.
        masks.append(np.zeros((0,), bool))
    if is_pointwise:
        floats = [(x, mask) for x, mask in zip(results, masks, strict=True) if x.dtype.kind == "float"]
        return masks + [_is_too_small(evaluation, x.nominal, x.dtype) for x, _ in floats]
    if plain.has_underflow:
        flushed = _results(evaluation, interpreter(flushes=True))
        masks += [_differs(x, y) for x, y in zip(results, flushed, strict=False)]
    return masks


def _differs(x: Bounds, y: Bounds) -> Array:
    """By enough to show in the dtype."""
    if x.shape != y.shape:
        return np.ones((), bool)
    if x.dtype.kind != "float":
        return y.uncertain | (x.nominal != y.nominal)
    unseen = np.maximum(np.abs(x.nominal) * x.dtype.eps, x.dtype.smallest_subnormal) / 4
    return y.uncertain | (np.abs(x.nominal - y.nominal) > unseen)


def _results(evaluation: Evaluation, run: RangeInterpreter) -> Iterator[Bounds]:
    """The outputs, the variables and the records of each call."""
    program, is_bad = evaluation.program, partial(_is_bad_number, evaluation)
    names = [given.name for given in program.inputs]
    inputs = [Bounds.of(x) for x in evaluation.inputs]
    inputs = [x.anything_where(is_bad(x.low, x.dtype)) if x.dtype.kind == "float" else x for x in inputs]
    for _ in range(evaluation.repeats):
        run.run(inputs)
        inputs = [run.values[names[at]] if at in program.written else x for at, x in enumerate(inputs)]
        for value in (*(run.values[name] for name in program.outputs), *(inputs[at] for at in program.written)):
            yield value.values if isinstance(value, Csr) else value
    yield from (record.value for record in run.records)


def _changed(change: Callable[[Array, DType], Array], values: Array) -> Array:
    """Each float, or each part of a complex number."""
    dtype, wide = dtype_of(values), widen(values)
    if dtype.kind == "complex":
        whole = np.empty_like(values)
        whole.real, whole.imag = change(wide.real, dtype.component), change(wide.imag, dtype.component)
        return whole
    return np.asarray(change(wide, dtype)).astype(values.dtype) if dtype.kind == "float" else values


def _with_exponents(x: Array, lowest: int, highest: int) -> Array:
    """From 2^lowest to under 2^(highest + 1) in size, with the same sign and digits. A zero stays."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(fraction, np.clip(exponent, lowest + 1, highest + 1))


def as_finite_input(spec: OpSpec, values: Array) -> Array:
    """A value outside the range moves to the nearest end of it, and a NaN to an ordinary number."""

    def inside(x: Array, dtype: DType) -> Array:
        finite = np.nan_to_num(x, nan=1.5, posinf=dtype.max, neginf=dtype.min)
        highest = frexp(min(spec.finite_limit(dtype) / 2, dtype.max))[1] - 1
        return _with_exponents(finite, frexp(dtype.smallest_normal)[1] - 1, highest)

    return _changed(inside, values)


def _squeezed(reach: int) -> Callable[[Array, DType], Array]:
    return lambda x, _: _with_exponents(x, -reach, reach)


def _positive(x: Array) -> Array:
    return np.where(x == 0, 1.5, np.abs(_with_exponents(x, 0, 0)))


STAND_INS: Sequence[Callable[[Array], Array]] = [
    partial(_changed, change)
    for change in (
        *map(_squeezed, (400, 60, 28, 12, 5, 2)),
        lambda x, _: _with_exponents(x, -1, -1),
        lambda x, _: _positive(x),
        lambda x, _: _positive(x) / 2,
        lambda x, _: np.sign(x),
        lambda x, _: _with_exponents(x, -6, -6),
        lambda x, _: np.ones_like(x),
    )
]
"""Ever tamer forms of an input, for the elements whose results are outside the range."""
