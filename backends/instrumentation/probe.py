"""Makes calls on guarded memory, and checks everything but the values that they leave behind.

The worker and reproducers both call kernels through this file. Reproducers include its code, so it uses nothing but
NumPy and the files that they include too.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ...spec.errors import BackendUnavailable
from ...spec.returned import Faults, numpy_dtype, read_array, read_output, read_records
from ..calls import Call, Out, Output
from .bridge import Bridge
from .memory import Guarded, View, c_strides, dirty_allocator, placed, same_bytes

Outcome = tuple[dict[tuple[int, str, str], Any], Faults]
"""Each array by (call, label, part), and (check, what happened) for each fault."""


class Compiled(NamedTuple):
    function: Callable[..., Sequence[Any]]
    names: Sequence[str]
    forms: Sequence[str]
    """In which the function takes each input."""
    records: bool
    takes_out: bool
    bridge: Bridge | None


class _Memory:
    """The arrays of one call."""

    def __init__(self) -> None:
        self.operands: dict[str, View] = {}
        """Each array once, under the first name by which it is passed."""
        self.named: dict[str, View] = {}
        self.first_names: dict[str, str] = {}
        """For the arrays that are passed again."""

    def add(self, name: str, view: View) -> None:
        self.operands[name] = self.named[name] = view

    def add_again(self, name: str, earlier: str, view: View) -> None:
        self.named[name], self.first_names[name] = view, self.first_names.get(earlier, earlier)

    def check(self, written: Collection[str], faults: Faults) -> None:
        if self.first_names:
            written = [self.first_names.get(name, name) for name in written]
        for name, operand in self.operands.items():
            if operand.strayed():
                faults.append(("guard", f"memory outside the elements of {name} was written"))
            if operand.reshaped():
                faults.append(("input_changed", f"the shape, strides or dtype of {name} was changed"))
            if name not in written and operand.changed():
                faults.append(("input_changed", f"the input {name} was changed"))

    def viewed_by(self, array: Any) -> str:
        """The operand whose buffer holds the array, if any does. Among siblings, one that has elements of it."""
        if array.flags.owndata:
            return ""
        if not (shared := [name for name, operand in self.operands.items() if operand.is_viewed_by(array)]):
            return ""
        return max(shared, key=lambda name: np.may_share_memory(array, self.operands[name].own, 1000))  # type: ignore[call-arg]


class Probe:
    def __init__(self, keep: Callable[[Any], Any] = np.ndarray.copy) -> None:
        """`keep` copies a result, to a place that lasts until the next call has returned."""
        self.keep = keep
        self.last: dict[str, View] = {}
        self.earlier: list[tuple[Any, Any]] = []
        """The last call's results, each with its copy. They must still agree after this call."""

    def prepare(self, compiled: Compiled, call: Call) -> Callable[[], Outcome]:
        """Places the arrays, and returns what makes the call. A MemoryError from here is no fault of the kernel's."""
        memory, bridge, outputs, keywords = self._place(compiled, call), compiled.bridge, call.outputs, {}
        arguments = [
            memory.named[name].array if form == "tensor" else _in_form(x.values, form)
            for name, form, x in zip(compiled.names, compiled.forms, call.operands, strict=True)
        ]
        if compiled.takes_out and are_fresh(call):
            outputs = _place_outs(memory, compiled, call)
            arrays = tuple(memory.named[output.variable].array for output in outputs)
            keywords = {"out": arrays if arrays[1:] else arrays[0]}
        if bridge:
            bridge.mirror(memory.operands)
        for output in outputs:
            if not output.variable:
                size = prod(output.shape) * numpy_dtype(output.dtype).itemsize
                (bridge.dirty_allocator if bridge else dirty_allocator)(size, call.poison + len(arguments))
                break
        run = partial(partial(bridge.call, compiled.function) if bridge else compiled.function, *arguments, **keywords)
        probed = partial(self._call, run, memory, call, outputs, compiled.records)
        return partial(_invalid_call, probed if call.wraps else run, memory, call) if call.invalid else probed

    def _place(self, compiled: Compiled, call: Call) -> _Memory:
        """Each operand gets a poison of its own, so that copying one guard onto another shows."""
        memory, names, strides = _Memory(), compiled.names, compiled.bridge.strides if compiled.bridge else tuple
        groups: dict[int, list[tuple[Any, tuple[int, ...], int]]] = {}
        for x in call.operands:
            if x.beside and x.same_as is None:
                groups.setdefault(x.beside[0], []).append((x.values, x.strides, x.beside[1]))
        siblings: dict[int, list[View]] = {}
        for at, (name, x) in enumerate(zip(names, call.operands, strict=True)):
            if x.same_as is not None:
                original, view = call.operands[x.same_as], memory.named[names[x.same_as]]
                if (original.values.shape, original.strides) != (x.values.shape, x.strides):
                    view = View(view.buffer, view.own.swapaxes(-1, -2), x.values)
                memory.add_again(name, names[x.same_as], view)
            elif x.beside:
                memory.add(name, siblings[x.beside[0]].pop(0))
            elif at in groups:
                first = Guarded(
                    x.values.shape, x.values.dtype, x.strides, x.offset, call.poison + at, x.values, groups[at]
                )
                siblings[at] = list(first.siblings)
                memory.add(name, first)
            else:
                memory.add(name, placed(self.last.get(name), x.values, strides(x.strides), x.offset, call.poison + at))
        self.last = memory.operands
        return memory

    def _call(
        self, run: Callable[[], Any], memory: _Memory, call: Call, outputs: Sequence[Output], records: bool
    ) -> Outcome:
        results: dict[tuple[int, str, str], Any] = {}
        faults: Faults = []
        count, written = len(outputs) + records, [*call.variables, *[output.variable for output in outputs]]
        for number in range(call.repeats):
            earlier, self.earlier = self.earlier, []
            returned = run()
            if not isinstance(returned, tuple | list) or len(returned) != count:
                if count == 1:  # A plain function returns it bare, so this is a backend that breaks the protocol.
                    raise TypeError("a compiled program returns a tuple with one item for each of its outputs")
                last = ", the last being its list of records" if records else ""
                faults.append(("dtype", f"the kernel must return a tuple of {count} item(s){last}"))
                break
            memory.check(written, faults)
            for array, copy in earlier:
                if not same_bytes(array, copy):
                    faults.append(("overwritten", "this call changed the result that the call before it had returned"))
            for value, output in zip(returned, outputs, strict=False):
                for part, array in self._output(value, output, memory, call.variables, faults).items():
                    results[number, output.label, part] = array
            for name in call.variables:
                results[number, f"{name} afterwards", ""] = self.keep(memory.named[name].own)
            if records:
                _check_records_are_copies(returned[-1], memory, faults)
                results |= {(number, *key): array for key, array in read_records(returned[-1], faults).items()}
        return results, faults and list(dict.fromkeys(faults))

    def _output(
        self, value: Any, output: Output, memory: _Memory, variables: Collection[str], faults: Faults
    ) -> dict[str, Any]:
        """A copy of each part. What is returned for one of the `variables` is judged apart from what that holds."""
        label, form, dtype, _, target, may_share = output
        if target and (value is None or target not in variables):
            returned = None if value is None else read_array(value, faults, label)
            return {"": self.keep(_written_result(target, memory.named[target], returned, faults))}
        parts = read_output(value, label, form, dtype, faults)
        for part, array in parts.items():
            parts[part] = self.keep(array)
            if not (shared := memory.viewed_by(array)):
                self.earlier.append((array, parts[part]))
            elif not may_share:
                faults.append(("aliasing", f"{label} shares memory with the input {shared}"))
        return parts


def as_number(value: Any) -> Any:
    return float(value) if "float" in value.dtype.name else value.item()


def _in_form(values: Any, form: str) -> Any:
    if form == "string":
        return "".join(map(chr, values.tolist()))
    return tuple(map(as_number, values)) if form == "tuple" else as_number(values)


def plain_call(
    function: Any, keywords: Any, passed: Sequence[int], listed: int, count: int | None, upstream: int = 0
) -> Any:
    """A plain function as a compiled program. It gets the operands at `passed`, or the first `listed` as one list.

    Of `count` items it returns one bare, and may return None for those that it wrote in place. With no `count`, it
    always returns a sequence. The last `upstream` operands come first.
    """

    def run(*operands: Any, **out: Any) -> Any:
        own = len(operands) - upstream
        arguments = [list(operands[:listed])] if listed else [operands[at] for at in passed if at < own]
        returned = function(*operands[own:], *arguments, **keywords, **out)
        return (returned,) * count if count is not None and (count < 2 or returned is None) else returned

    return run


def are_fresh(call: Call) -> bool:
    """Whether the outputs are all new arrays, for which `out` can stand."""
    return (
        bool(call.outputs) and not call.variables and all(x.form == "tensor" and not x.variable for x in call.outputs)
    )


def _place_outs(memory: _Memory, compiled: Compiled, call: Call) -> tuple[Output, ...]:
    """The outputs, each now held by its array in `out`."""
    outputs, strides = [], compiled.bridge.strides if compiled.bridge else tuple
    for at, output in enumerate(call.outputs):
        name = f"out[{at}]" if call.outputs[1:] else "out"
        out = call.outs[at] if call.outs else Out(c_strides(output.shape))
        if out.same_as is None:
            poison, dtype = call.poison + len(call.operands) + at, numpy_dtype(output.dtype)
            memory.add(name, Guarded(output.shape, dtype, strides(out.strides), out.offset, poison, None))
        else:
            memory.add_again(name, compiled.names[out.same_as], memory.named[compiled.names[out.same_as]])
        outputs.append(output._replace(variable=name))
    return tuple(outputs)


def _check_records_are_copies(records: Any, memory: _Memory, faults: Faults) -> None:
    """Records are read later, by when the caller may have changed its arrays."""
    listed = records if isinstance(records, list | tuple) else ()
    for value in (item for record in listed if isinstance(record, list | tuple) for item in record[2:]):
        if isinstance(value, np.ndarray) and (name := memory.viewed_by(np.asarray(value))):
            faults.append(("aliasing", f"a record shares memory with the input {name}"))


def _invalid_call(function: Callable[[], Any], memory: _Memory, call: Call) -> Outcome:
    """Any exception will do, and only the operands' elements may change. A call that wraps may instead be right."""
    faults: Faults = []
    try:
        returned = function()
    except (NotImplementedError, BackendUnavailable):
        raise
    except Exception:
        pass
    else:
        if call.wraps:
            return returned
        if call.must_raise:
            faults.append(("no_error", f"the kernel must raise, and did not: {call.invalid}"))
    strays: Faults = []
    memory.check(memory.operands, strays)
    return {}, strays + faults


def _written_result(name: str, operand: View, returned: Any, faults: Faults) -> Any:
    """Returning None or an equal copy is harmless, so only the values count."""
    held = operand.own
    if returned is None or returned is operand.array or _same(returned, held):
        return held
    if not operand.changed():
        faults.append(("in_place", f"the kernel returned a new array and did not write {name}"))
        return returned
    faults.append(("in_place", f"the kernel wrote {name} but returned something else"))
    return held


def _same(x: Any, y: Any) -> bool:
    if (x.shape, x.dtype) != (y.shape, y.dtype):
        return False
    if same_bytes(x, y):
        return True
    return bool(np.all((x == y) | ((x != x) & (y != y))))
