"""Compares a traced formula with the reference that it came from, so that no fault of ours is laid on a kernel."""

from dataclasses import replace

import numpy as np

from ...backends.calls import Call, Observation
from ...oracle.intervals.bounds import Unjudged
from ...spec.dtypes import DTYPES, Array
from ...spec.errors import BackendUnavailable
from ...spec.literals import widen
from ...spec.program import Slot, slot_in_words
from .judge import Judge

_CLOSE = 1e-7
"""Of an element and of the root mean square around it. Both sides work in float64, in different orders."""
_CANCELLED = 1e-3
"""In place of that root mean square for a result of zeros, of which the other side may keep a rounding error."""
_MOST_APART = 0.02
"""The share of elements that may differ further: those that a step function or a tie sends the other way."""


class Refused(str):
    """The reference itself has no result for the call."""


def is_confirmed(judge: Judge, call: Call) -> bool:
    """For a call that a kernel failed: False if the reference refuses it. Raises if the formula is at fault."""
    if (problem := disagreement(judge, call)) and not isinstance(problem, Refused):
        raise mistranslation(judge, call, problem)
    return not problem


def mistranslation(judge: Judge, call: Call, problem: str) -> BackendUnavailable:
    shapes = ", ".join(str(list(x.values.shape)) for x in call.operands)
    return BackendUnavailable(
        f"the formula that opconform traced disagrees with the reference of {judge.kernel.name}, so nothing can be "
        f"said of the kernel; on the shapes {shapes}, {' '.join(problem.split())}"
    )


def disagreement(judge: Judge, call: Call, is_random: bool = False) -> str:
    """Empty if the reference's own result, worked out in float64, conforms. On random data it must be close too."""
    program = call.program
    afterwards = [f"{program.inputs[at].name} afterwards" for at in program.written]
    outputs = [each._replace(variable="", may_share=True) for each in call.outputs]
    outputs += [
        call.outputs[0]._replace(label=label, variable="", may_share=True) for label in afterwards if call.outputs
    ]
    asked = replace(call, outputs=tuple(outputs), variables=(), repeats=1)
    (seen,) = judge.client.observe_reference(judge.kernel_number, [asked])
    if seen.status != "ok" or seen.faults:
        return Refused(f"in float64 the reference gave {seen.detail or seen.faults[0][1]}")
    evaluation = replace(judge.evaluation(call), repeats=1, tests_noise=False)
    with np.errstate(all="ignore"):
        rounded = {
            slot: _in(seen.results[slot], dtype.name) for slot, dtype, _ in evaluation.forms if slot in seen.results
        }
        once = replace(call, repeats=1, evaluation=evaluation)  # type: ignore[call-arg]
        if misses := judge.verdict(once, Observation("ok", rounded)).misses:
            return f"by the reference, {misses[0].message}"
        try:
            trace = evaluation.trace()
        except Unjudged:
            return ""
    if not is_random or any(node.is_kink or node.op == "sort_axis" for node in program.nodes):
        return ""
    for number, name in enumerate(program.outputs):
        slot = 0, program.label(number), ""
        if DTYPES[program.dtypes[name]].kind == "float" and (far := _apart(slot, trace.values[name].low, seen)):
            return far
    return ""


def _in(values: Array, dtype: str) -> Array:
    return values.astype(DTYPES[dtype].numpy) if values.dtype == np.float64 else values


def _apart(slot: Slot, ours: Array, seen: Observation) -> str:
    theirs = widen(seen.results[slot])
    if seen.results[slot].dtype != np.float64 or not (finite := np.isfinite(ours)).any():
        return ""
    errors = np.abs(np.where(finite, ours - theirs, 0))
    around = np.sqrt(np.mean(ours[finite] ** 2)) or _CANCELLED
    is_far = errors > _CLOSE * (np.abs(ours) + around + _CLOSE)
    if is_far.mean() <= _MOST_APART:
        return ""
    at = int(np.argmax(errors))
    return f"{slot_in_words(slot)} has {theirs.flat[at]:.12g} by the reference, and {ours.flat[at]:.12g} by the formula"
