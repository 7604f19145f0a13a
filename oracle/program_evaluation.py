"""One call of a program, as the oracle sees it: the accepted sets of everything that the call leaves behind."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..spec.dtypes import DTYPES, INDEX_DTYPES, INT64, Array, DType, Shape
from ..spec.formulas.shapes import as_declared
from ..spec.op import OpSpec
from ..spec.program import CSR_PARTS, Program, Slot, slot_in_words
from ..spec.relaxations import Relaxations
from ..spec.returned import summary_label
from .intervals.bounds import Bounds, Unjudged, greatest, least, nearest
from .intervals.extents import Oversized, too_large
from .intervals.interpreter import Interpreter, Record
from .intervals.rounding import Rounding, stored, within_ulps
from .intervals.sparse import Csr
from .intervals.summaries import record_parts, recorded_values
from .numerics.reals import Float64Real
from .sets.accepted import Accepted, Intervals, Ranges, either_zero, span_where
from .sets.integer_limits import widened, within_limit


def accepted_sets(x: Bounds) -> Accepted:
    """For bounds that are already rounded to their dtype."""
    low, high, dtype = x.low.reshape(-1), x.high.reshape(-1), x.dtype
    if x.is_point:
        return Intervals(dtype, low.astype(dtype.numpy, copy=False))
    nominal = x.nominal.reshape(-1)
    if dtype.kind != "float":
        return Ranges(dtype, np.clip(nominal, low, high), low, high)
    rounded = nearest(nominal, dtype)
    best = least(greatest(low, rounded, ufunc=np.fmax), high)
    spans = [(low, high)]
    if x.maybe_nan is not None:
        nan = x.maybe_nan.reshape(-1)
        spans = [(low, np.where(nan & (high == np.inf), np.nan, high)), span_where(nan, np.nan, np.nan)]
    truth = None if dtype.bits == 64 else Float64Real(np.where(best == rounded, nominal, best))
    return Intervals(dtype, best.astype(dtype.numpy), spans, truth)


@dataclass(frozen=True)
class Result:
    """One array that a call leaves behind. It is compared as the result of a single op is."""

    spec: OpSpec
    inputs: Sequence[Array]
    slot: Slot
    choices: Sequence[Bounds]
    """One for each dtype that it may have; the usual one last."""
    integer_ulps: float = 0
    """A declared limit, which the bounds hold already if they are of floats."""

    @property
    def label(self) -> str:
        return slot_in_words(self.slot)

    @property
    def results(self) -> tuple[DType, ...]:
        return tuple(each.dtype for each in self.choices)

    @property
    def shape(self) -> Shape:
        return self.choices[-1].shape

    @cached_property
    def columns(self) -> list[Array]:
        """For an elementwise formula, each operand's value at each element of the flattened result."""
        return [np.broadcast_to(x, self.shape).ravel() for x in self.inputs]

    @cached_property
    def usual(self) -> Accepted:
        return self._sets(self.choices[-1])

    def _sets(self, x: Bounds) -> Accepted:
        return within_limit(accepted_sets(x), self.integer_ulps)

    def accepted(self, result: DType) -> Iterator[tuple[int, Accepted]]:
        if 0 not in self.shape:
            chosen = self.choices[self.results.index(result)]
            yield 0, self.usual if chosen is self.choices[-1] else self._sets(chosen)

    def reconsidered(self, result: DType, index: int) -> None:
        return None


@dataclass(frozen=True)
class ProgramEvaluation:
    spec: OpSpec
    program: Program
    inputs: Sequence[Array]
    relaxations: Relaxations = field(default_factory=Relaxations)
    repeats: int = 1
    """Calls in a row on the same arrays, through which the variables persist."""
    most: float = 0
    """If given, a value of more elements than this is the spec's fault."""

    def interpreter(self, forgets: bool = True) -> Interpreter:
        assert self.spec.formula
        return Interpreter(self.program, self.spec.formula.ops, Rounding(self.relaxations), forgets, self.most)

    def operand(self, x: Bounds, rounding: Rounding) -> Bounds:
        if x.dtype.kind == "float" and rounding.is_wide and (ulps := self.spec.accuracy.input_ulp):
            x = within_ulps(x, ulps, rounding.working(x.dtype))
            x = x.between(*either_zero(x.low, x.high))
        return rounding.operand(x)

    def _called(self, held: Mapping[int, Bounds]) -> Interpreter:
        """`held` has what earlier calls left in the variables, by position."""
        run = self.interpreter()
        try:
            run.run(self.operand(held.get(at) or Bounds.of(x), run.rounding) for at, x in enumerate(self.inputs))
        except Oversized as error:
            assert self.spec.formula
            if not as_declared(self.spec.formula, self.inputs, self.program.attributes):
                raise Unjudged("an operand that is outside its bound makes a value too large") from None
            raise too_large(self.spec, error.elements, self.most, "in a generated case") from None
        return run

    @cached_property
    def _outcome(self) -> tuple[list[Result], list[tuple[int, Record]]]:
        """Raises Unjudged."""
        program, held, results, records = self.program, {}, [], []
        with np.errstate(all="ignore"):
            for call in range(self.repeats):
                run = self._called(held)
                for number, name in enumerate(program.outputs):
                    for part, choices in self._parts(name, run):
                        ulps = self._declared_ulp if self._is_computed(name, part) else 0
                        slot = call, program.label(number), part
                        results.append(Result(self.spec, self.inputs, slot, choices, ulps))
                for position in program.written:
                    name = program.inputs[position].name
                    x, slot = self._final(run.values[name]), (call, f"{name} afterwards", "")
                    results.append(Result(self.spec, self.inputs, slot, [x], self._declared_ulp))
                    if x.dtype.is_integer and self._declared_ulp:  # The next call starts from what this one left.
                        x = x.between(*widened(x.low, x.high, x.dtype, self._declared_ulp))
                    held[position] = x
                if len({(record.tag, record.step) for record in run.records}) < len(run.records):
                    raise Unjudged("the formula records one tag twice in one step")
                records += [(call, record) for record in run.records]
                for record in run.records:
                    recorded_values(record, self.relaxations)
        return results, records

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

    @property
    def results(self) -> list[Result]:
        """The outputs and the variables. Raises Unjudged."""
        return self._outcome[0]

    def recorded(self, got: Mapping[Slot, Array]) -> Iterator[Result]:
        for call, record in self._outcome[1]:
            label = summary_label(record.tag, record.step)
            own = {part: values for (*rest, part), values in got.items() if rest == [call, label]}
            for part, bounds in record_parts(record, self.relaxations, own):
                yield Result(self.spec, self.inputs, (call, label, part), [bounds])

    def rounded_once(self, precisely: bool) -> list[Any]:
        """Each output's true value, or each variable's if there is no output. A CSR value is a list of its parts."""
        from .intervals.exact import ExactInterpreter, rounded_once

        assert self.spec.formula
        rounding = Rounding(self.relaxations)
        run = ExactInterpreter(self.program, self.spec.formula.ops, rounding) if precisely else self.interpreter()
        with np.errstate(all="ignore"):
            run.run([Bounds.of(x) for x in self.inputs])
            names = self.program.outputs or [self.program.inputs[at].name for at in self.program.written]
            return [
                [rounded_once(x.attribute(part)) for part in CSR_PARTS] if isinstance(x, Csr) else rounded_once(x)
                for x in (run.values[name] for name in names)
            ]


def _retyped(x: Bounds, dtype: DType) -> Bounds:
    if dtype.is_inexact:
        return replace(x, dtype=dtype)
    low, high, nominal = (end.astype(dtype.numpy) for end in (x.low, x.high, x.nominal))
    return Bounds(dtype, low, high, nominal).between(low, high)
