"""Makes a large call: builds its arrays from the pool in guarded memory, and folds its results into the pool's shape.

Copies of one element of the pool have one accepted set. So the harness gets the first copy of each and, where others
differ from that, the least and the greatest of them. No large array leaves the process, or a device.
Reproducers include this file's code, so it uses nothing but NumPy and the files that they include too.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ...spec.program import Slot
from ...spec.returned import Faults, numpy_dtype, read_array
from ..calls import Call, Output, Stretched
from .blocks import Region, first_positions
from .bridge import ALLOCATION_ALIGNMENT, Bridge
from .libraries import Library, NumpyArrays
from .memory import GUARD, POISONS, extent, same_bytes
from .probe import Compiled, Outcome, are_fresh, as_number

POSITIONS = "positions"
"""The part of a slot that says where in the flattened large result each element of a further copy was; or -1."""
_FRESH_FROM = 64 << 20
"""Bytes from which the host's allocator takes new pages, which cannot hold an earlier result."""
_ON_THE_HOST = NumpyArrays()


def copies_in(results: Mapping[Slot, Array]) -> list[dict[Slot, Array]]:
    """The results of a large call as several of its pool's: the first copies, then each kind of extreme."""
    copies: list[dict[Slot, Array]] = [{} for _ in range(1 + max((x[0] for x in results), default=0))]
    for (number, label, part), values in results.items():
        if part != POSITIONS:
            copies[number][0, label, part] = values
    return copies


def large_indices(values: Array, form: Stretched) -> Array:
    """An operand's values, with those that are positions in the pool moved to where these first appear."""
    moved = values.copy() if form.addresses else values
    for at, along in enumerate(form.addresses):
        if along:
            own, places = moved[..., at] if form.addresses[1:] else moved, first_positions(along)
            is_inside = (own >= 0) & (own < places.size)
            own[is_inside] = places[own[is_inside]]
    return moved


class _LargeOperand:
    def __init__(self, bridge: Bridge, form: Stretched, dtype: np.dtype, offset: int, poison: int, values: Any) -> None:
        """Without `values`, the elements are poisoned too."""
        library = self.library = bridge.library
        self.form, self.values, self.byte = form, values, POISONS[poison % len(POISONS)]
        steps, span, below = extent(form.shape, bridge.strides(form.strides), dtype.itemsize)
        self.size = (span + 2 * GUARD + ALLOCATION_ALIGNMENT + offset * dtype.itemsize + 15) // 16 * 16
        self.block = library.allocate(self.size)
        start = GUARD + -library.address(self.block) % ALLOCATION_ALIGNMENT + offset * dtype.itemsize
        is_dense = span == prod(form.shape) * dtype.itemsize and 0 not in steps
        self.margins = [(0, start), (start + span, self.size - start - span)] if is_dense else []
        if values is None or not is_dense:
            library.fill(self.block, self.byte, self.size)
        for at, size in self.margins:
            library.upload(self.block, at, np.full(size, self.byte, np.uint8))
        self.region = Region(library, self.block, start + below, dtype, form.axes, steps)
        if values is not None:
            self.region.fill(values)
        like = np.lib.stride_tricks.as_strided(np.empty(1, f"V{dtype.itemsize}"), form.shape, steps).view(dtype)
        self.array = library.view(self.block, start + below, like)
        self.description = library.describe(self.array)

    def holds(self, address: int) -> bool:
        return 0 <= address - self.library.address(self.block) < self.size

    def changed(self) -> bool:
        firsts, extremes = self.region.folded()
        return bool(extremes) or not same_bytes(firsts, self.values.reshape(-1))

    def strayed(self) -> bool:
        """Where bytes lie between the elements, this poisons the elements too."""
        if not self.margins:
            shape, dtype = self.form.pool_shape, self.region.dtype
            self.region.fill(np.full(prod(shape) * dtype.itemsize, self.byte, np.uint8).view(dtype))
        for start, size in self.margins or [(0, self.size)]:
            first, others = Region(self.library, self.block, start, np.dtype(np.uint8), [[((1, size),)]], [1]).folded()
            if others or first[0] != self.byte:
                return True
        return False


def prepare_large(compiled: Compiled, call: Call) -> Callable[[], Outcome]:
    """As `Probe.prepare`. A slot's number counts the copies, as `copies_in` reads them."""
    assert call.stretch
    bridge, outputs = compiled.bridge or Bridge(_ON_THE_HOST), list(call.outputs)
    named: dict[str, _LargeOperand] = {}
    arguments, keywords = [], {}
    for at, (name, x, form) in enumerate(zip(compiled.names, call.operands, call.stretch.operands, strict=True)):
        if compiled.forms[at] == "tensor":
            values = large_indices(x.values, form)
            named[name] = _LargeOperand(bridge, form, values.dtype, x.offset, call.poison + at, values)
        arguments.append(named[name].array if name in named else as_number(x.values))
    takes_out = compiled.takes_out and are_fresh(call)
    for at, (output, form) in enumerate(zip(call.outputs, call.stretch.outputs, strict=True)):
        dtype, poison = numpy_dtype(output.dtype), call.poison + len(arguments) + at
        _, offset, same_as = call.outs[at] if call.outs else ((), 0, None)
        if takes_out and same_as is not None:
            outputs[at] = output._replace(variable=compiled.names[same_as])
        elif takes_out:
            outputs[at] = output._replace(variable=f"out[{at}]" if outputs[1:] else "out")
            named[outputs[at].variable] = _LargeOperand(bridge, form, dtype, offset, poison, None)
        elif not (at or output.variable):
            _dirty(bridge.library, prod(form.shape) * dtype.itemsize, poison)
    if takes_out:
        arrays = tuple(named[output.variable].array for output in outputs)
        keywords = {"out": arrays if arrays[1:] else arrays[0]}
    run = partial(bridge.call_there, partial(compiled.function, *arguments, **keywords))
    return partial(_large_call, run, bridge.library, named, call, outputs)


def _dirty(library: Library, size: int, poison: int) -> None:
    """So that a result that is left unwritten is not an old, right answer."""
    if library.is_on_gpu or size < _FRESH_FROM:
        library.fill(library.allocate(size), POISONS[poison % len(POISONS)], size)


def _large_call(
    run: Callable[[], Any], library: Library, named: Mapping[str, _LargeOperand], call: Call, outputs: Sequence[Output]
) -> Outcome:
    assert call.stretch
    results: dict[Slot, Array] = {}
    faults: Faults = []
    returned = run()
    if not isinstance(returned, tuple | list) or len(returned) != len(outputs):
        return {}, [("dtype", f"the kernel must return a tuple of {len(outputs)} item(s)")]

    def fold(label: str, region: Region, form: Stretched) -> None:
        firsts, extremes = region.folded()
        results[0, label, ""] = firsts.reshape(form.pool_shape)
        for number, extreme in enumerate(extremes, 1):
            extreme.values[extreme.positions < 0] = firsts[extreme.positions < 0]
            results[number, label, ""] = extreme.values.reshape(form.pool_shape)
            results[number, label, POSITIONS] = extreme.positions

    for value, output, form in zip(returned, outputs, call.stretch.outputs, strict=True):
        if output.variable and (value is None or output.variable not in call.variables):
            fold(output.label, named[output.variable].region, form)
        elif region := _returned(library, value, output, form, named, faults):
            fold(output.label, region, form)
    for name in call.variables:
        fold(f"{name} afterwards", named[name].region, named[name].form)
    written = [*call.variables, *(output.variable for output in outputs)]
    for name, operand in named.items():
        if library.describe(operand.array) != operand.description or library.is_lazy(operand.array):
            faults.append(("input_changed", f"the shape, strides or dtype of {name} was changed"))
        if name not in written and operand.changed():
            faults.append(("input_changed", f"the input {name} was changed"))
        if operand.strayed():
            faults.append(("guard", f"memory outside the elements of {name} was written"))
    return results, faults


def _returned(
    library: Library, value: Any, output: Output, form: Stretched, named: Mapping[str, _LargeOperand], faults: Faults
) -> Region | None:
    """It lasts as long as `value` does."""
    if described := library.describe(value):
        for name, operand in named.items():
            if operand.holds(described[0]) and not output.may_share:
                faults.append(("aliasing", f"{output.label} shares memory with the input {name}"))
    if not described or library.is_lazy(value) or (block := library.block_of(value)) is None:
        value = library.read(value) if described else read_array(value, faults, output.label)
        if not (described := (library := _ON_THE_HOST).describe(value)):
            return None
        block = library.block_of(value)
    address, shape, strides, dtype = described
    if shape != form.shape:
        faults.append(("shape", f"{output.label} has shape {shape}, not {form.shape}"))
        return None
    return Region(library, block, address - library.address(block), dtype, form.axes, strides)
