"""A failure in words."""

import re

from .model import Failure
from .saved import SavedCall, SavedOperand


def printable(text: str) -> str:
    """Control characters as escapes, so that users' text cannot drive a terminal or break XML."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", lambda c: ascii(c[0])[1:-1], text)


def _operand(operand: SavedOperand, call: SavedCall) -> str:
    if operand.same_as is not None:
        original = call.inputs[operand.same_as]
        is_same = (original.shape, original.strides) == (operand.shape, operand.strides)
        return f"{operand.name} = {original.name}{'  (the same array)' if is_same else '.mT  (a view of that array)'}"
    if operand.form != "tensor":
        return f"{operand.name} = {operand.shown}  ({operand.form})"
    notes = [f"{operand.dtype}{list(operand.shape) if operand.shape else ' scalar'}"]
    if not operand.is_contiguous:
        notes.append(f"strides {operand.strides} in elements")
    if operand.offset:
        notes.append(f"{operand.offset} element(s) past a 64-byte boundary")
    return f"{operand.name} = {operand.shown}  ({', '.join(notes)})"


def input_lines(failure: Failure) -> list[str]:
    call = failure.calls[-1]
    code = call.program.formula if call.program else ""
    # A random program uses only some of its operands, and its code is one of its attributes.
    is_random = any(value == code for value in call.attrs.values())
    used = [x for x in call.inputs if not is_random or re.search(rf"\b{re.escape(x.name)}\b", code)]
    lines = [*(f"| {line}" for line in code.splitlines()), *(_operand(operand, call) for operand in used)]
    if attrs := {name: value for name, value in call.attr_values.items() if not code or value != code}:
        lines.append(", ".join(f"{name}={tuple(v) if isinstance(v, list) else v!r}" for name, v in attrs.items()))
    if call.program and call.program.repeats > 1:
        lines.append(f"called {call.program.repeats} times in a row on these arrays")
    return lines


def failure_notes(failure: Failure) -> list[str]:
    notes = []
    if failure.passes_with:
        notes.append(f"would pass with {' or '.join(failure.passes_with)} declared")
    if failure.regressed:
        notes.append("this case passed in the baseline; it is not shrunk, since that could end at the known failure")
    if failure.unconfirmed:
        notes.append("seen once, and not again in a fresh process, which suggests a race or leftover state")
    elif failure.intermittent:
        notes.append("intermittent: this input does not fail every time, which suggests a race or leftover state")
    if earlier := len(failure.calls) - 1:
        notes.append(f"only after {earlier} earlier call(s), which the script makes too")
    return notes


def failure_lines(failure: Failure) -> list[str]:
    return [*input_lines(failure), *failure.message.splitlines(), *failure_notes(failure)]
