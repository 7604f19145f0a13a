"""`evaluate` and `assert_conforms`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from ..spec.dtypes import Array, DType
from ..spec.errors import UsageError, unknown
from ..spec.forms import as_python
from ..spec.loading.registry import Registry, load_specs
from ..spec.program import MODES, Slot
from ..spec.relaxations import OF_GRADIENTS, Relaxations, parse_abs_error, parse_allows, parse_intermediates, parse_ulp
from ..spec.returned import Faults, from_torch, read_output, read_records
from ..spec.shapes import SCATTERS
from .advice import RelaxationsThatPass
from .arguments import evaluation_of
from .comparison import Comparison, compare_all, proves_too_little
from .evaluation import Evaluation
from .finite import outside_normal_range
from .intervals.bounds import Invalid, Unjudged
from .sets.groups import target_elements
from .verdict import refuses_zero_and_twice, verdict

Places = str | PathLike[str] | Iterable[str | PathLike[str]]


class InconclusiveError(AssertionError):
    """Nothing in the result is known to be wrong, but too little of it could be judged to call it right."""


def evaluate(op: str, /, *inputs: Any, specs: Places = (), **attrs: Any) -> Any:
    """The true result of `op`, rounded once to its dtype. The inputs are never changed.

    Python numbers and lists convert to the dtype of the array operands. Inputs outside the
    op's domain have no true result, and raise an error. A formula with several outputs gives a tuple.
    `specs` are files or folders with ops of your own.
    """
    evaluation = evaluation_of(_registry(specs).require(op), _in_numpy(inputs), attrs, Relaxations())
    program, values = evaluation.program, evaluation.rounded_once()
    for at, name in enumerate(program.outputs):
        x = values[at]
        values[at] = (*x[:3], as_python(x[3], "tuple")) if isinstance(x, list) else as_python(x, program.forms[name])
    if not values:
        raise UsageError(f"{op} only makes records, so it has no result to give")
    return values[0] if len(values) == 1 and not program.returns_list else tuple(values)


def assert_conforms(
    op: str,
    inputs: Sequence[Any],
    result: Any,
    /,
    *,
    allows: Iterable[str] = (),
    ulp: Mapping[str, float] | None = None,
    abs_error: float | None = None,
    intermediates: str | None = None,
    specs: Places = (),
    allow_inconclusive: bool = False,
    **attrs: Any,
) -> None:
    """Raises an AssertionError that explains, unless a correct `op` may return `result` for `inputs`.

    For an in-place op, pass the inputs as they were before it ran. `allows`, `ulp`, `abs_error` and
    `intermediates` mean what they do in a kernel file. Elements outside the op's domain, or outside `finite_inputs`,
    are not judged. A composite is judged in mode `fused` and any other op in `eager`, unless `mode=` says otherwise.
    If under half of the result could be judged decisively, the error is an InconclusiveError, unless that is allowed.
    """
    __tracebackhide__ = True
    registry = _registry(specs)
    if not isinstance(inputs, list | tuple):
        raise UsageError("inputs must be a list with one item per operand, such as [x]")
    spec = registry.require(op)
    usual = registry.plain_mode(op)
    if (mode := usual if "mode" in spec.attrs else attrs.pop("mode", usual)) not in MODES:
        raise UsageError(unknown("mode", mode, MODES))
    limits = parse_ulp(ulp or {}, registry)
    is_precise = bool(parse_intermediates(intermediates, mode))
    relaxations = Relaxations(
        frozenset(parse_allows(allows)), limits, mode, parse_abs_error(abs_error) or 0, is_precise
    )
    if spec.forward:
        implied = relaxations.allows.union(OF_GRADIENTS)
        relaxations = replace(relaxations, allows=implied, takes_float16_subnormals=not relaxations.is_finite)
    result = _in_numpy(result)
    evaluation, faults = evaluation_of(spec, _in_numpy(inputs), attrs, relaxations, result), Faults()
    dtype = evaluation.dtype
    try:
        got, inside = _read_results(evaluation, result, faults), _inside_domain(evaluation)
        why = _LOOSE if inside is None else spec.domain_in_words(dtype)
        if relaxations.is_finite and (outside := outside_normal_range(evaluation)).any():
            inside, why = ~outside if inside is None else inside & ~outside, _NOT_FINITE
        comparison = verdict(evaluation, got, judge_only=inside, is_thorough=True)
    except Unjudged as error:
        if isinstance(error, Invalid) and error.must_raise:
            raise
        if allow_inconclusive:
            return
        raise _inconclusive(op, dtype, str(error)) from None
    if lines := [*(message for _, message in faults), *_misses_in_words(comparison)]:
        passing_relaxations = RelaxationsThatPass(spec, dtype, relaxations, is_one_call=True)
        if faults:
            passing_relaxations.rule_out_all()
        passing_relaxations.narrow(evaluation, got, inside)
        if passing_relaxations.names:
            lines.append(f"would pass with {' or '.join(passing_relaxations.names)}")
        raise AssertionError("\n  ".join([f"{op} in {dtype} does not conform:", *lines]))
    if spec.shape in SCATTERS and evaluation.inputs[2].size:
        # The elements that no update meets are exact, and would outvote those that matter.
        touched = np.zeros(evaluation.results[0].shape, bool)
        touched.flat[target_elements(spec.shape, touched.shape, evaluation.inputs[1], 0)] = True
        comparison = compare_all(evaluation, got, judge_only=touched if inside is None else touched & inside)
        comparison.judged = int(touched.sum())
    is_loose = not allow_inconclusive and proves_too_little(comparison.decisive, comparison.judged)
    if is_loose and not refuses_zero_and_twice(evaluation, inside):
        counts = f"only {comparison.decisive:,} of {comparison.judged:,} elements could be judged decisively"
        raise _inconclusive(op, dtype, f"{counts}; {why}")


_NOT_FINITE = "finite_inputs leaves out those that come of a value outside the normal range"
_LOOSE = (
    "for the rest, rounding or a declared relaxation lets a correct kernel return zero or twice the true value. "
    "Shorter sums, terms of one sign or small whole numbers prove more"
)


def _inconclusive(op: str, dtype: DType, why: str) -> InconclusiveError:
    return InconclusiveError(f"{op} in {dtype} is inconclusive: {why}. To accept that, pass allow_inconclusive=True.")


def _in_numpy(value: Any) -> Any:
    """With each torch tensor as an array."""
    if isinstance(value, tuple | list):
        return (tuple if isinstance(value, tuple) else list)(map(_in_numpy, value))
    try:
        return from_torch(value)
    except (RuntimeError, TypeError) as error:
        raise UsageError(
            f"a tensor must be dense, and hold values of a known dtype: {error}".partition("\n")[0]
        ) from None


def _registry(places: Places) -> Registry:
    return load_specs([places] if isinstance(places, str | PathLike) else places)


def _misses_in_words(comparison: Comparison) -> Iterator[str]:
    for miss in comparison.misses:
        yield miss.message + (
            f"; {miss.wrong:,} of {comparison.judged:,} elements" if miss.wrong > 1 and not miss.pooled else ""
        )


def _read_results(evaluation: Evaluation, result: Any, faults: Faults) -> dict[Slot, Array]:
    """`result` is what a plain function returns, or the variables if that is nothing."""
    program = evaluation.program
    expected = {each.slot[1]: each for each in evaluation.results}
    outputs = [(program.label(at), program.forms[name]) for at, name in enumerate(program.outputs)]
    outputs = outputs or [(label, "tensor") for label in expected if not program.records]
    count = len(outputs) + program.records
    items = (result,) if count == 1 and not program.returns_list else result
    if not isinstance(items, tuple | list) or len(items) != count:
        faults.append(("dtype", f"the result must be a tuple of {count} items"))
        return {}
    got: dict[Slot, Array] = {}
    for (label, form), item in zip(outputs, items, strict=False):
        item = np.asarray(item) if form == "tensor" and isinstance(item, list | tuple) else item
        parts = read_output(item, label, form, expected[label].dtypes[-1].name, faults)
        got |= {(0, label, part): array for part, array in parts.items()}
    if program.records:
        got |= {(0, *key): array for key, array in read_records(items[-1], faults).items()}
    return got


def _inside_domain(evaluation: Evaluation) -> Array | None:
    """Unless the op is pointwise or a scatter, one input outside its domain may reach any result."""
    spec, dtype, inputs = evaluation.spec, evaluation.dtype, evaluation.inputs
    with np.errstate(all="ignore"):
        if all(np.all(each(dtype, spec.beside(inputs, each.operands))) for each in spec.domain[dtype]):
            return None
    if spec.is_pointwise(dtype):
        return ~np.broadcast_to(spec.outside_domain(dtype, inputs), evaluation.results[0].shape)
    if spec.shape not in SCATTERS:
        return np.zeros((), bool)
    spoiled, met = np.zeros(inputs[0].shape, bool), inputs[1]
    np.logical_or.at(
        spoiled, met if spec.shape == "scatter" else tuple(np.moveaxis(met, -1, 0)), spec.outside_domain(dtype, inputs)
    )
    return ~spoiled
