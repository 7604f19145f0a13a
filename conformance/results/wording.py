"""A failure in words."""

import re
from collections.abc import Iterator

from ...backends.instrumentation.memory import c_strides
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
    notes += _layout(operand.shape, operand.strides, 0 if operand.beside else operand.offset)
    if operand.beside:
        first, distance = operand.beside
        notes.append(f"in the buffer of {call.inputs[first].name}, {distance} element(s) past its start")
    return f"{operand.name} = {operand.shown}  ({', '.join(notes)})"


def _layout(shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Iterator[str]:
    if strides != c_strides(shape):
        yield f"strides {strides} in elements"
    if offset:
        yield f"{offset} element(s) past a 64-byte boundary"


def _outs(call: SavedCall) -> Iterator[str]:
    """Those that are not simply C-contiguous and separate."""
    outputs = call.program.outputs if call.program else []
    for at, (out, output) in enumerate(zip(call.outs, outputs, strict=False)):
        name = f"out[{at}]" if outputs[1:] else "out"
        if out.same_as is not None:
            yield f"{name} = {call.inputs[out.same_as].name}  (the same array)"
        elif notes := ", ".join(_layout(output.shape, out.strides, out.offset)):
            yield f"{name}: {output.dtype}{list(output.shape)}, {notes}"


def input_lines(failure: Failure) -> list[str]:
    call = failure.calls[-1]
    code = call.program.formula if call.program else ""
    # A random program uses only some of its operands, and its code is one of its attributes.
    is_random = bool(code) and any(value == code for value in call.attrs.values())
    used = [x for x in call.inputs if not is_random or re.search(rf"\b{re.escape(x.name)}\b", code)]
    lines = [*(f"| {line}" for line in code.splitlines()), *(_operand(operand, call) for operand in used), *_outs(call)]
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
        notes.append(
            "intermittent: this input does not fail every time, which suggests a race, a first call or leftover state"
        )
    if earlier := len(failure.calls) - 1:
        notes.append(f"only after {earlier} earlier call(s), which the script makes too")
    return notes


def failure_lines(failure: Failure) -> list[str]:
    return [*input_lines(failure), *failure.message.splitlines(), *failure_notes(failure)]
