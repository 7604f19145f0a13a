"""`evaluate` and `assert_conforms`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from ..spec.dtypes import Array, DType, dtype_of
from ..spec.errors import UsageError, unknown
from ..spec.literals import to_array
from ..spec.loading.registry import Registry, load_specs
from ..spec.op import OpSpec
from ..spec.program import MODES
from ..spec.relaxations import Relaxations, parse_allows, parse_ulp
from ..spec.returned import Faults, from_torch
from ..spec.shapes import SCATTERS
from .advice import RelaxationsThatPass
from .classes import is_pointwise
from .comparison import Comparison, compare, proves_too_little
from .evaluation import Evaluation
from .intervals.bounds import Invalid, Unjudged
from .program_api import evaluate_program, program_evaluation, read_results
from .program_comparison import compare_program
from .program_evaluation import ProgramEvaluation
from .sets.conversion import fits
from .sets.groups import target_elements

Places = str | PathLike[str] | Iterable[str | PathLike[str]]


class InconclusiveError(AssertionError):
    """Nothing in the result is known to be wrong, but too little of it could be judged to call it right."""


def evaluate(op: str, /, *inputs: Any, specs: Places = (), **attrs: Any) -> Any:
    """The true result of `op`, rounded once to its dtype. The inputs are never changed.

    Python numbers and lists convert to the dtype of the array operands. Inputs outside the
    op's domain have no true result, and raise an error. A formula with several outputs gives a tuple.
    `specs` are files or folders with ops of your own.
    """
    spec, operands = _spec(_registry(specs), op, inputs), _in_numpy(inputs)
    if spec.formula:
        return evaluate_program(program_evaluation(spec, operands, attrs, Relaxations(mode="fused"))[0])
    evaluation = _evaluation(spec, operands, attrs, Relaxations())
    dtype = evaluation.dtype
    if spec.outside_domain(dtype, evaluation.inputs).any():
        raise UsageError(spec.domain_in_words(dtype))
    with np.errstate(all="ignore"):
        result = evaluation.results[-1]
        if (
            spec.result_attribute
            and dtype.is_inexact
            and result.is_integer
            and not fits(evaluation.inputs[0], result).all()
        ):
            raise UsageError(f"{op} is only defined for floats that {result} can hold")
        return evaluation.rounded_once(result)


def assert_conforms(
    op: str,
    inputs: Sequence[Any],
    result: Any,
    /,
    *,
    allows: Iterable[str] = (),
    ulp: Mapping[str, float] | None = None,
    specs: Places = (),
    allow_inconclusive: bool = False,
    **attrs: Any,
) -> None:
    """Raises an AssertionError that explains, unless a correct `op` may return `result` for `inputs`.

    For an in-place op, pass the inputs as they were before it ran. `allows` and `ulp` relax the contract
    as they do in a kernel file. Elements whose inputs are outside the op's domain are not judged.
    A composite is judged in mode `fused` and any other op in `eager`, unless `mode=` says otherwise.
    If under half of the result could be judged decisively, the error is an InconclusiveError, unless that is allowed.
    """
    __tracebackhide__ = True
    registry = _registry(specs)
    if not isinstance(inputs, list | tuple):
        raise UsageError("inputs must be a list with one item per operand, such as [x]")
    spec = _spec(registry, op, inputs)
    usual = registry.plain_mode(op)
    if (mode := usual if "mode" in spec.attrs else attrs.pop("mode", usual)) not in MODES:
        raise UsageError(unknown("mode", mode, MODES))
    relaxations = Relaxations(frozenset(parse_allows(allows)), parse_ulp(ulp or {}, registry), mode)
    inputs, result, faults = _in_numpy(inputs), _in_numpy(result), Faults()
    if spec.formula:
        evaluation, dtype = program_evaluation(spec, inputs, attrs, relaxations)
        try:
            got, inside = read_results(evaluation, result, faults), _inside_formulas_domain(evaluation, dtype)
            comparison = compare_program(evaluation, got, judge_only=inside)
        except Unjudged as error:
            if isinstance(error, Invalid) and error.must_raise:
                raise
            if allow_inconclusive:
                return
            raise _inconclusive(op, dtype, str(error)) from None
    else:
        evaluation = _evaluation(spec, inputs, attrs, relaxations)
        dtype, got, inside = evaluation.dtype, np.asarray(result), _inside_domain(evaluation)
        comparison = compare(evaluation, got, judge_only=inside)
    if lines := [*(message for _, message in faults), *_misses_in_words(comparison)]:
        passing_relaxations = RelaxationsThatPass(spec, dtype, relaxations)
        passing_relaxations.narrow(evaluation, got, inside)
        if passing_relaxations.names and not faults:
            lines.append(f"would pass with {' or '.join(passing_relaxations.names)}")
        raise AssertionError("\n  ".join([f"{op} in {dtype} does not conform:", *lines]))
    if isinstance(evaluation, Evaluation) and spec.shape in SCATTERS and evaluation.inputs[2].size:
        # The elements that no update meets are exact, and would outvote those that matter.
        touched = np.zeros(evaluation.shape, bool)
        touched.flat[target_elements(spec.shape, evaluation.shape, evaluation.inputs[1], 0)] = True
        comparison = compare(evaluation, np.asarray(result), judge_only=touched if inside is None else touched & inside)
        comparison.judged = int(touched.sum())
    if proves_too_little(comparison.decisive, comparison.judged) and not allow_inconclusive:
        counts = f"only {comparison.decisive:,} of {comparison.judged:,} elements could be judged decisively"
        raise _inconclusive(op, dtype, f"{counts}; {_LOOSE if inside is None else spec.domain_in_words(dtype)}")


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


def _spec(registry: Registry, op: str, inputs: Sequence[Any]) -> OpSpec:
    spec = registry.require(op)
    if len(inputs) != len(spec.inputs):
        raise UsageError(f"{op} takes {len(spec.inputs)} operand(s), {', '.join(spec.inputs)}; got {len(inputs)}")
    return spec


def _misses_in_words(comparison: Comparison) -> Iterator[str]:
    for miss in comparison.misses:
        yield miss.message + (f"; {miss.wrong:,} of {comparison.judged:,} elements" if miss.wrong > 1 else "")


def _inside_formulas_domain(evaluation: ProgramEvaluation, dtype: DType) -> Array | None:
    """Unless the formula is pointwise, one input outside its domain may reach any result."""
    spec = evaluation.spec
    with np.errstate(all="ignore"):
        holds = [each(dtype, spec.beside(evaluation.inputs, each.operands)) for each in spec.domain[dtype]]
    if all(map(np.all, holds)):
        return None
    if not is_pointwise(spec, dtype):
        return np.zeros((), bool)
    return ~np.broadcast_to(spec.outside_domain(dtype, evaluation.inputs), evaluation.results[0].shape)


def _inside_domain(evaluation: Evaluation) -> Array | None:
    spec = evaluation.spec
    outside = spec.outside_domain(evaluation.dtype, evaluation.inputs)
    if not outside.any():
        return None
    if spec.is_elementwise:
        return ~np.broadcast_to(outside, evaluation.shape)
    indices = evaluation.inputs[1]
    spoiled = np.zeros(evaluation.shape, bool)
    np.logical_or.at(spoiled, indices if spec.shape == "scatter" else tuple(np.moveaxis(indices, -1, 0)), outside)
    return ~spoiled


def _evaluation(spec: OpSpec, inputs: Sequence[Any], attrs: Mapping[str, Any], relaxations: Relaxations) -> Evaluation:
    data = [inputs[at] for at in spec.data_positions]
    typed = [np.asarray(operand) for operand in data if hasattr(operand, "dtype")]
    dtypes = {dtype_of(array) for array in typed} or {dtype_of(np.empty(0, np.result_type(*map(np.asarray, data))))}
    if len(dtypes) > 1:
        raise UsageError(f"{spec.name} takes operands of one dtype, not {' and '.join(sorted(map(str, dtypes)))}")
    (dtype,) = dtypes
    if dtype not in spec.dtypes:
        raise UsageError(f"{spec.name} does not take {dtype}; it takes {', '.join(map(str, spec.dtypes))}")
    pairs = list(zip(inputs, spec.operand_dtypes(dtype), strict=True))
    arrays = [np.asarray(operand) if hasattr(operand, "dtype") else to_array(operand, own) for operand, own in pairs]
    if spec.index_position is not None and arrays[spec.index_position].dtype.kind not in "iu":
        raise UsageError(f"indices must be integers, not {arrays[spec.index_position].dtype}")
    for at, own in spec.fixed_dtypes.items():
        if dtype_of(arrays[at]) is not own:
            raise UsageError(f"{spec.inputs[at]} must be {own}, not {arrays[at].dtype}")
    evaluation = Evaluation(spec, dtype, arrays, spec.with_defaults(attrs), relaxations)
    if problem := spec.undefined(dtype, arrays, evaluation.attrs):
        raise UsageError(problem[0])
    return evaluation
