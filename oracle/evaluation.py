"""One call of an op, as the oracle sees it: the accepted sets of everything that the call leaves behind."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..spec.dtypes import DTYPES, INDEX_DTYPES, INT64, Array, DType, Shape, dtype_of
from ..spec.formulas.operands import INDEX
from ..spec.op import OpSpec
from ..spec.program import CSR_PARTS, Program, Slot
from ..spec.relaxations import Relaxations
from ..spec.returned import summary_label
from .errors.excess import NoiseTest
from .errors.trace import Trace
from .intervals import uses
from .intervals.bounds import Bounds, Invalid, Unjudged
from .intervals.choices import ChoiceOrigin, picks_in
from .intervals.extents import Oversized, too_large
from .intervals.interpreter import Interpreter, Record
from .intervals.nominal import NominalInterpreter
from .intervals.ordering import Picks
from .intervals.rounding import Rounding, stored, within_ulps
from .intervals.sparse import Csr
from .intervals.summaries import record_parts, recorded_values
from .numerics.reals import PRECISE_UP_TO
from .results import BoundedResult, Memo, PointResult, Result
from .sets.conversion import fits
from .sets.declared import declared_span
from .sets.integer_limits import widened


class _Outcome(NamedTuple):
    results: list[BoundedResult]
    records: list[tuple[int, Record]]
    """Each with the call that made it."""
    origins: dict[Slot, ChoiceOrigin]
    """Of the outputs that show a choice that is open."""


@dataclass  # Not frozen, which would slow the making of each.
class Evaluation:
    """An op with no formula is one node on inputs that are points, so it takes the fast rule of `PointResult`."""

    spec: OpSpec
    dtype: DType
    inputs: Sequence[Array]
    attrs: Mapping[str, Any]
    relaxations: Relaxations = field(default_factory=Relaxations)
    scalar: int | None = None
    """The position of an operand that is passed as a Python number, where the spec leaves that open."""
    repeats: int = 1
    """Calls in a row on the same arrays, through which the variables persist."""
    most: float = 0
    """If given, a value of more elements than this is the spec's fault."""
    memo: Memo | None = None
    tests_noise: bool = False
    """The inputs are the harness's own random data, on which rounding errors have a size that can be foretold."""
    cleared: set[bytes] = field(default_factory=set, init=False, repr=False, compare=False)
    """Digests of the results that the first-order bound has passed. A backend's other modes often give the same."""
    # Kept by hand, since `cached_property` takes a lock, which a cell of a thousand small cases notices.
    _program: Program | None = field(default=None, init=False, repr=False, compare=False)
    _results: Sequence[Result] | None = field(default=None, init=False, repr=False, compare=False)

    @property
    def program(self) -> Program:
        if self._program is None:
            self._program = self._translated()
        return self._program

    def _translated(self) -> Program:
        if not (formula := self.spec.formula):
            return self.spec.program([dtype_of(x).name for x in self.inputs], self.attrs, self.scalar)
        pairs = zip(formula.inputs, self.inputs, strict=False)
        return formula.program(
            self.dtype, self.attrs, next((dtype_of(x) for each, x in pairs if each.dtype == INDEX), INT64)
        )

    @property
    def results(self) -> Sequence[Result]:
        """The outputs and the variables. Raises a UsageError, such as Unjudged, if the call has none."""
        if self._results is None:
            self._results = self._outcome.results if self.spec.formula else (self._point(),)
        return self._results

    @property
    def forms(self) -> Sequence[tuple[Slot, DType, Shape]]:
        """Of the `results`, with the usual dtype of each. A case of the noise test gets them without any intervals."""
        return self._noise[0] if self.tests_noise and self.spec.formula else _forms(self.results)

    @property
    def noise_test(self) -> NoiseTest:
        return self._noise[1]

    @cached_property
    def _noise(self) -> tuple[Sequence[tuple[Slot, DType, Shape]], NoiseTest]:
        with np.errstate(all="ignore"):
            trace = self.trace()
            forms = _forms(list(self._left_by(trace, 0))) if self.spec.formula else ()
            return forms, NoiseTest(trace, replace(self).trace)

    def trace(self) -> Trace:
        with self._within_size_limit():
            return Trace(self.spec, self.program, self.inputs, Rounding(self.relaxations), self.most)

    def _point(self) -> PointResult:
        return PointResult(self.spec, self.dtype, self.inputs, self.attrs, self.relaxations, self.memo)

    def check(self) -> None:
        """Raises Unjudged, or the Invalid that is a kind of it, if the call is outside the contract."""
        spec = self.spec
        if spec.formula:
            self.results  # noqa: B018
        elif problem := spec.undefined(self.dtype, self.inputs, self.attrs):
            raise Invalid(*problem)
        elif spec.outside_domain(self.dtype, self.inputs).any():
            raise Invalid(spec.domain_in_words(self.dtype), must_raise=False)

    def under(self, relaxations: Relaxations, memo: Memo | None = None) -> "Evaluation":
        """The same call for another kernel. Bounds are kept where they still hold, and point sets go to `memo`."""
        if (memo is self.memo or self.spec.formula) and _meaning(relaxations) == _meaning(self.relaxations):
            return self
        given = self.spec, self.dtype, self.inputs, self.attrs
        return Evaluation(*given, relaxations, self.scalar, self.repeats, self.most, memo, self.tests_noise)

    def forget(self) -> None:
        """Frees the bounds and the spreads, which take many times the memory of the inputs, until next asked for."""
        self._results = None
        vars(self).pop("_outcome", None)
        vars(self).pop("_noise", None)

    def expected(self, got: Mapping[Slot, Array]) -> dict[Slot, Result]:
        """The results and the records, given what the kernel chose in `got`: a histogram's edges, and among ties."""
        if not self.spec.formula:
            return {result.slot: result for result in self.results}
        outcome = self._outcome
        if picks := picks_in([(origin, got[slot]) for slot, origin in outcome.origins.items() if slot in got]):
            with suppress(Unjudged):  # These choices take a branch that the contract leaves open.
                outcome = self._interpreted(picks)
        expected: dict[Slot, Result] = {result.slot: result for result in outcome.results}
        for call, record in outcome.records:
            label = summary_label(record.tag, record.step)
            own = {part: values for (*rest, part), values in got.items() if rest == [call, label]}
            with np.errstate(all="ignore"):
                for part, bounds in record_parts(record, self.relaxations, own):
                    slot, exact = (call, label, part), replace(self.relaxations, abs_error=0)
                    expected[slot] = BoundedResult(self.spec, self.inputs, slot, [bounds], relaxations=exact)
        return expected

    def interpreter(self, forgets: bool = True) -> Interpreter:
        return Interpreter(self.program, self.spec.ops, Rounding(self.relaxations), forgets, self.most)

    def operands(self, held: Mapping[int, Bounds], rounding: Rounding) -> Iterator[Bounds]:
        """The inputs as the program may hold them. One that it moves is rounded after that, and not before too."""
        for at, (given, array) in enumerate(zip(self.program.inputs, self.inputs, strict=True)):
            x = held.get(at) or Bounds.of(array)
            yield x if given.name in uses.only_moved(self.program.text) else rounding.operand(x)

    def _called(self, held: Mapping[int, Bounds], picks: Mapping[str, Picks]) -> Interpreter:
        """`held` has what earlier calls left in the variables, by position."""
        run = self.interpreter()
        run.picks = picks
        with self._within_size_limit():
            run.run(self.operands(held, run.rounding))
        return run

    @contextmanager
    def _within_size_limit(self) -> Iterator[None]:
        try:
            yield
        except Oversized as error:
            if not self.spec.signature.as_declared(self.inputs, self.program.attributes):
                raise Unjudged("an operand that is outside its bound makes a value too large") from None
            raise too_large(self.spec, error.elements, self.most, "in a generated case") from None

    def _left_by(self, run: Interpreter, call: int) -> Iterator[BoundedResult]:
        program = self.program
        for number, name in enumerate(program.outputs):
            for part, choices in self._parts(name, run):
                ulps = self._declared_ulp if self._is_computed(name, part) else 0
                slot = call, program.label(number), part
                yield BoundedResult(self.spec, self.inputs, slot, choices, ulps, self.relaxations, bool(run.picks))
        for name in (program.inputs[at].name for at in program.written):
            slot, choices = (call, f"{name} afterwards", ""), [self._final(run.values[name])]
            yield BoundedResult(self.spec, self.inputs, slot, choices, self._declared_ulp, self.relaxations)

    @cached_property
    def _outcome(self) -> _Outcome:
        return self._interpreted({})

    def _interpreted(self, picks: Mapping[str, Picks]) -> _Outcome:
        """`picks` are those of the first call. Raises Unjudged."""
        program, held, results, records, origins = self.program, {}, [], [], {}
        with np.errstate(all="ignore"):
            for call in range(self.repeats):
                run = self._called(held, {} if call else picks)
                for number, name in enumerate(program.outputs):
                    if not call and name in run.choices.origins:
                        origins[0, program.label(number), ""] = run.choices.origins[name]
                results += self._left_by(run, call)
                for position in program.written:
                    x = self._final(run.values[program.inputs[position].name])
                    if x.dtype.is_integer and self._declared_ulp:  # The next call starts from what this one left.
                        x = x.between(*widened(x.low, x.high, x.dtype, self._declared_ulp))
                    elif x.dtype.kind == "float":
                        x = x.between(*declared_span((x.low, x.high), x.dtype, self.relaxations))
                    held[position] = x
                if len({(record.tag, record.step) for record in run.records}) < len(run.records):
                    raise Unjudged("the formula records one tag twice in one step")
                records += [(call, record) for record in run.records]
                for record in run.records:
                    recorded_values(record, self.relaxations)
        return _Outcome(results, records, origins)

    @property
    def _declared_ulp(self) -> float:
        return self.relaxations.ulp.get(self.spec.name, 0)

    def _is_computed(self, name: str, part: str) -> bool:
        """Text and the structure of a CSR value are held in integers too, but no limit loosens them."""
        part = part or self.program.csr_attributes.get(name, "values")
        return part == "values" and self.program.forms[name] != "string"

    def _final(self, x: Bounds) -> Bounds:
        if x.dtype.kind == "float" and "fast_math" in self.relaxations.allows:
            x = x.anything_where(np.asarray(np.isinf(x.low)))
        if x.dtype.kind == "float" and self._declared_ulp:
            x = within_ulps(x, self._declared_ulp, x.dtype)
        return stored(x)

    def _parts(self, name: str, run: Interpreter) -> Iterator[tuple[str, list[Bounds]]]:
        value = run.values[name]
        if isinstance(value, Csr):
            for part in CSR_PARTS:
                yield part, self._choices(value.attribute(part), "tuple" if part == "shape" else "", part != "values")
        elif name in run.rivals and self.program.forms[name] == "tensor":
            yield "", [self._final(run.rivals[name]), self._final(value)]
        else:
            is_index = self.program.csr_attributes.get(name) in ("indptr", "indices")
            yield "", self._choices(value, self.program.forms[name], is_index)

    def _choices(self, x: Bounds, form: str, is_index: bool) -> list[Bounds]:
        """Python's values come back in 64 bits, and a library may narrow a CSR's indices."""
        x = self._final(x)
        if form in ("number", "tuple"):
            dtype = DTYPES["float64"] if x.dtype.is_inexact else x.dtype if x.dtype.bits == 64 else INT64
            return [_retyped(x, dtype if dtype.kind != "unsigned" or x.high.max(initial=0) >> 63 else INT64)]
        return [_retyped(x, dtype) for dtype in INDEX_DTYPES] if is_index else [x]

    def rounded_once(self, in_float64: bool = False) -> list[Any]:
        """Each output's true value, or each variable's if there is no output. A CSR value is a list of its parts."""
        with np.errstate(all="ignore"):
            return self._interpreted_once(in_float64) if self.spec.formula else [self._point_once()]

    def _point_once(self) -> Array:
        self.check()
        point = self._point()
        to, is_conversion = point.dtypes[-1], self.spec.result_attribute
        if is_conversion and self.dtype.is_inexact and to.is_integer and not fits(self.inputs[0], to).all():
            raise Unjudged(f"{self.spec.name} is only defined for floats that {to} can hold")
        return point.rounded_once(to)

    def _interpreted_once(self, in_float64: bool) -> list[Any]:
        from .intervals.exact import ExactInterpreter, rounded_once

        program, is_small = self.program, not in_float64 and max(x.size for x in self.inputs) <= PRECISE_UP_TO
        run = (ExactInterpreter if is_small else NominalInterpreter)(
            program, self.spec.ops, Rounding(Relaxations(mode="fused"))
        )
        run.run([Bounds.of(x) for x in self.inputs])
        names = program.outputs or [program.inputs[at].name for at in program.written]
        return [
            [rounded_once(x.attribute(part)) for part in CSR_PARTS] if isinstance(x, Csr) else rounded_once(x)
            for x in (run.values[name] for name in names)
        ]


def case_mode(spec: OpSpec, mode: str) -> str:
    """The first mode in which the same calls are defined. Only the interpreter finds any undefined by rounding."""
    rounds_on_the_way = spec.formula and spec.accuracy.kind != "exact"
    return "eager" if mode == "graph" or (mode == "fused" and not rounds_on_the_way) else mode


def _meaning(relaxations: Relaxations) -> Relaxations:
    """A graph accepts just what eager execution does."""
    return replace(relaxations, mode="eager") if relaxations.mode == "graph" else relaxations


def _forms(results: Sequence[Result]) -> list[tuple[Slot, DType, Shape]]:
    return [(result.slot, result.dtypes[-1], result.shape) for result in results]


def _retyped(x: Bounds, dtype: DType) -> Bounds:
    if dtype.is_inexact:
        return replace(x, dtype=dtype)
    low, high, nominal = (end.astype(dtype.numpy) for end in (x.low, x.high, x.nominal))
    return Bounds(dtype, low, high, nominal).between(low, high)
