"""A failure in words."""

import re
from collections.abc import Iterable, Iterator
from math import prod

from ...backends.instrumentation.memory import c_strides
from ...spec.program import Program
from ...spec.severities import Severity
from .model import Cell, Failure
from .saved import SavedCall, SavedOperand

_SHORT = 16
"""The length of an axis that is no clue."""
_BANDS = {
    "slight": "by a few ULP",
    "moderate": "in its last digits",
    "gross": "in most of its digits",
    "special": "it should not be finite",
}
_CHECKS = {
    "timeout": "hang",
    "value": "wrong value",
    "zero_sign": "wrong sign of zero",
    "noise": "more error than rounding makes",
    "dtype": "wrong dtype",
    "shape": "wrong shape",
    "guard": "write out of bounds",
    "input_changed": "input changed",
    "in_place": "not in place",
    "aliasing": "result aliases an input",
    "overwritten": "earlier result overwritten",
    "raised": "exception",
    "summary": "wrong records",
    "no_error": "no exception",
}


def printable(text: str) -> str:
    """Control characters as escapes, so that users' text cannot drive a terminal or break XML."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", lambda c: ascii(c[0])[1:-1], text)


def title(failure: Failure) -> str:
    if _lacks_a_gradient(failure):
        return "missing gradient"
    check, band = _CHECKS.get(failure.check, failure.check), _band_in_words(failure)
    return f"{check}{_input_in_words(failure)}" + (f" ({band})" if band else "")


def _lacks_a_gradient(failure: Failure) -> bool:
    """An array of a wrong dtype has its slot, so a backward pass that fails this check with none gave no array."""
    call = failure.calls[-1]
    if failure.check != "dtype" or failure.expected.slot or call.invalid or not call.program:
        return False
    return Program.parse(call.program.nodes).upstream > 0


def _band_in_words(failure: Failure) -> str:
    if failure.band == "special" and "nan" in failure.got:
        return "it gives NaN"
    if failure.band == "special" and "inf" in failure.got:
        return "it gives infinity"
    is_integer = failure.got.lstrip("-").isdigit()
    return "" if is_integer else _BANDS.get(failure.band, failure.band)


def _input_in_words(failure: Failure) -> str:
    """Classes are fixed by the baselines that hold them, and draw the line elsewhere than severities do."""
    name, is_edge = failure.input_class, failure.severity == "edge"
    if is_edge and name in ("", "ordinary", "negative"):
        return "" if failure.check == "zero_sign" else " on extreme input"
    if failure.check != "value" or name not in ("large", "zero", "subnormal", "infinite", "nan"):
        return f" on {name} input" if name else ""
    return " where the result is subnormal" if name == "subnormal" and not is_edge else f" on {name} input or result"


def _operand(operand: SavedOperand, call: SavedCall) -> str:
    if operand.same_as is not None:
        original = call.inputs[operand.same_as]
        is_same = (original.shape, original.strides) == (operand.shape, operand.strides)
        return f"{operand.name} = {original.name}{'  (the same array)' if is_same else '.mT  (a view of that array)'}"
    if operand.form != "tensor":
        return f"{operand.name} = {operand.shown}  ({operand.form})"
    if call.stretch and (large := call.stretch.operands[call.inputs.index(operand)]).shape != operand.shape:
        notes = [f"{operand.dtype}{list(large.shape)}", *_layout(large.shape, large.strides, operand.offset)]
        notes.append(f"{prod(large.shape):,} elements, stretched from these of {list(operand.shape)}")
        return f"{operand.name} = {operand.shown}  ({', '.join(notes)})"
    notes = [f"{operand.dtype}{list(operand.shape) if operand.shape else ' scalar'}"]
    notes += _layout(operand.shape, operand.strides, 0 if operand.beside else operand.offset)
    if operand.beside:
        first, distance = operand.beside
        notes.append(f"in the buffer of {call.inputs[first].name}, {distance} element(s) past its start")
    return f"{operand.name} = {operand.shown}  ({', '.join(notes)})"


def is_contiguous(operand: SavedOperand) -> bool:
    return operand.strides == c_strides(operand.shape)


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


def formula_lines(failure: Failure) -> list[str]:
    program = failure.calls[-1].program
    lines = program.formula.splitlines() if program else []
    return ["formula:", *(f"| {line}" for line in lines)] if lines else []


def input_lines(failure: Failure) -> list[str]:
    call = failure.calls[-1]
    code = call.program.formula if call.program else ""
    # A random program uses only some of its operands, and its code is one of its attributes.
    is_random = bool(code) and any(value == code for value in call.attrs.values())
    used = [x for x in call.inputs if not is_random or re.search(rf"\b{re.escape(x.name)}\b", code)]
    lines = [*(_operand(operand, call) for operand in used), *_outs(call)]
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
    """Without the formula, which a report shows once for all the failures that have it."""
    return [*input_lines(failure), *failure.message.splitlines(), *failure_notes(failure)]


def headline(failure: Failure) -> str:
    """What came back and what is right, or else what happened."""
    if not failure.got or not (right := failure.right or failure.allowed):
        return failure.message.partition("\n")[0]
    place = re.match(r".* for (.*) is \S+; allowed: ", failure.message)
    return f"got {failure.got}, right is {right}" + (f", for {place[1]}" if place else "")


_STEPS = {
    "crash": "run the reproducer under a debugger or a sanitizer, and look for an access out of bounds",
    "timeout": "look for a loop that does not end; if the kernel is only slow, raise the timeout",
    "guard": "check the bounds and the strides of the kernel's stores",
    "input_changed": "write to a copy, and leave the input as it was",
    "overwritten": "return new memory from each call",
    "aliasing": "return a copy",
    "in_place": "write into the operand, and return that or nothing",
    "raised": "fix the kernel, or have it decline such input with NotImplementedError",
    "no_error": "have the kernel refuse such input",
    "dtype": "return what the contract asks for",
    "shape": "return what the contract asks for",
    "noise": "look for a sum or an intermediate in a narrow dtype, or a slightly wrong constant",
}
_STEPS_BY_SEVERITY: dict[Severity | None, str] = {
    "slight": "compute it more accurately, if an error of this size matters to you",
    "edge": "handle such input, if it can reach the kernel",
}
WHEN_UNAVAILABLE = "install or mend what the error names, and run it again"
_WHEN_INCONCLUSIVE = "declare fewer relaxations, a stricter mode or shorter dimensions, so that more can be judged"


def next_step(cell: Cell) -> str:
    """Empty for a pass."""
    if cell.failures:
        return step_for(min(cell.failures, key=lambda each: (bool(each.known), each.importance)))
    if cell.accepted_because:
        return "nothing, since the baseline accepts it; once it passes, update the baseline"
    if cell.verdict == "inconclusive" or cell.inconclusive:
        _, has_advice, advice = (cell.inconclusive or cell.reason).rpartition("; ")
        return advice if has_advice else _WHEN_INCONCLUSIVE
    if cell.verdict == "unavailable":
        return WHEN_UNAVAILABLE
    return "nothing, unless the backend is meant to take it" if cell.verdict == "unsupported" else ""


_STEP_AT_FULL_SIZE = "look for a grid that ends too soon, an index of too few bits, or a path that only this size takes"
_STEPS_AT_FULL_SIZE = {
    "raised": "if the kernel is not meant for this size, raise NotImplementedError",
    "timeout": "look for a counter that wraps; if the kernel is only slow at this size, give a longer --timeout",
}


def step_for(failure: Failure) -> str:
    if failure.known:
        return "once it is fixed, update the baseline so that it stays fixed"
    if failure.intermittent or failure.calls[1:]:
        return "look for a race, or for state that an earlier call leaves behind"
    if failure.calls[-1].stretch:
        return _STEPS_AT_FULL_SIZE.get(failure.check, _STEP_AT_FULL_SIZE)
    step = _STEPS.get(failure.check) or _STEPS_BY_SEVERITY.get(failure.severity) or _where_to_look(failure)
    return f"{step}; if it is by design, declare {failure.passes_with[0]}" if failure.passes_with else step


def _where_to_look(failure: Failure) -> str:
    """What shrinking could not take away is what the fault needs."""
    inputs = failure.calls[-1].inputs
    if any(x.same_as is not None or x.beside for x in inputs):
        return "look at what the kernel does with operands that share memory"
    if not all(is_contiguous(x) and not x.offset for x in inputs):
        return "look at how the kernel uses strides and alignment, or declare that it takes only contiguous arrays"
    if any(length > _SHORT for x in inputs for length in x.shape):
        return "it needs about this size, so look at the last block, and at the dtype in which it accumulates"
    if failure.band == "special":
        return "look for an intermediate that overflows, a 0 / 0, or an element that is never written"
    return "step through the kernel on this input"


def failures_in_full(failures: Iterable[Failure], with_formula: bool = True) -> Iterator[tuple[Failure, list[str]]]:
    """The worst first, each with its lines. The first of them is its heading, and the last its next step."""
    formulas = []
    for failure in sorted(failures, key=lambda each: (bool(each.known), each.importance)):
        formula = formula_lines(failure) if with_formula else []
        lines = [*failure_lines(failure), *(() if formula in formulas else formula), f"next: {step_for(failure)}"]
        formulas.append(formula)
        yield failure, [heading(failure), *(f"  {line}" for line in lines)]


def heading(failure: Failure) -> str:
    return f"{failure.severity}: {title(failure)}" + (f": {headline(failure)}" if failure.got else "")
