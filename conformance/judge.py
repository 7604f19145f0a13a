"""Runs calls on one kernel and says what is wrong with each."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..backends.calls import Call, Observation
from ..backends.client import Client
from ..oracle.comparison import Comparison, Kind, Miss, Piece, compare, excuses
from ..oracle.question import Question
from ..spec.dtypes import DTYPES
from ..spec.freedoms import Freedoms
from ..spec.op import OpSpec
from .results import Expected, Failure
from .saved import save_call

INTERMITTENT_TRIES = 50


@dataclass(frozen=True)
class Sighting:
    """One kind of failure, seen on the last of some calls."""

    calls: Sequence[Call]
    seen: Observation
    miss: Miss


class Judge:
    def __init__(self, client: Client, kernel_number: int, spec: OpSpec) -> None:
        self.client, self.kernel_number, self.spec = client, kernel_number, spec
        self.kernel = client.description.kernels[kernel_number]
        self.freedoms = Freedoms(frozenset(self.kernel.allows), self.kernel.ulp, self.kernel.mode)

    def observe(self, calls: Sequence[Call], continues: bool = False, limit: float | None = None) -> list[Observation]:
        return self.client.observe(self.kernel_number, calls, continues=continues, limit=limit)

    def question(self, call: Call) -> Question:
        (node,) = call.program.nodes
        inputs = [operand.values for operand in call.operands]
        return Question(self.spec, DTYPES[node.dtype], inputs, dict(node.attrs), self.freedoms)

    def verdict(
        self,
        call: Call,
        seen: Observation,
        wanted: Callable[[Kind], bool] = lambda _: True,
        confirm: bool = True,
        observer: Callable[[Question, Piece], None] | None = None,
    ) -> Comparison:
        comparison = Comparison()
        if seen.result is not None:
            comparison = compare(self.question(call), seen.result, wanted=wanted, confirm=confirm, observer=observer)
        others = [Miss(Kind(check), message) for check, message in seen.faults]
        if seen.status in ("raised", "crash", "timeout"):
            band = seen.detail.partition("\n")[0].partition(":")[0] if seen.status == "raised" else ""
            others.append(Miss(Kind(seen.status, "", band), seen.detail))
        if others or not comparison.conforms:
            form = _form(call)
            misses = [
                m if m.index is not None else Miss(m.kind._replace(inputs=form), m.message)
                for m in (*comparison.misses, *others)
            ]
            comparison.misses, comparison.conforms = [miss for miss in misses if wanted(miss.kind)], False
        return comparison

    def sight(
        self, calls: Sequence[Call], kind: Kind, confirm: bool = True, limit: float | None = None
    ) -> Sighting | None:
        """Runs the calls, and looks for one kind of failure in the last."""
        observations = self.observe(calls, limit=limit)
        if len(observations) < len(calls):
            return None
        misses = self.verdict(calls[-1], observations[-1], kind.__eq__, confirm).misses
        return Sighting(calls, observations[-1], misses[0]) if misses else None

    def failure(self, sighting: Sighting, intermittent: bool = False) -> Failure:
        miss, call, result = sighting.miss, sighting.calls[-1], sighting.seen.result
        question, allowed = self.question(call), miss.allowed
        expected = Expected(
            dtypes=[d.name for d in self.spec.results[question.dtype]], shape=call.out_shape, index=miss.index
        )
        if allowed:
            expected.spans = [(repr(low), repr(high)) for low, high in allowed.spans]
            expected.imaginary_spans = [(repr(low), repr(high)) for low, high in allowed.imaginary_spans]
            expected.disc = allowed.disc and (repr(allowed.disc[0]), repr(allowed.disc[1]))
        return Failure(
            check=miss.kind.check,
            input_class=miss.kind.inputs,
            band=miss.kind.band,
            kernel=self.kernel.name,
            message=miss.message,
            got=miss.got,
            allowed=allowed.words if allowed else "",
            ulps=miss.ulps if miss.ulps is not None and math.isfinite(miss.ulps) else None,
            passes_with=[] if result is None else excuses(question, result, miss),
            intermittent=intermittent,
            calls=[save_call(each) for each in sighting.calls],
            expected=expected,
        )


def _form(call: Call) -> str:
    """The class of input for a failure that belongs to no one element. Empty and 0-d arrays have bugs of their own."""
    shapes = [operand.values.shape for operand in call.operands]
    return "empty" if any(0 in shape for shape in shapes) else "0-d" if () in shapes else ""
