"""From a traced reference to a spec and its kernels, with the defaults that suit the kernels of models."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ...spec.dtypes import Array, dtype_of
from ...spec.errors import UsageError
from ...spec.expressions import ORDINARY_SIZE, ordinary_size
from ...spec.literals import widen
from ...spec.program import BACKWARD, REQUIRES_GRAD, RETAIN_GRAPH
from ...spec.relaxations import OF_GRADIENTS, parse_allows
from ...spec.returned import from_torch
from ...spec.tables import packed_table
from ..protocol import Kernel, Signature
from .examples import free_name
from .subject import Subject

ENTRY_KEYS = ("reference", "example", "grad", "kernel", "notes", "written", "strict")
"""Those of an entry in KERNELS that are no part of a Kernel."""
_COMPILATIONS = 8
_MOST_SENT = 1 << 20
"""Elements of an example whose own values are a case."""


class TracedOp:
    def __init__(self, name: str, entry: Mapping[str, Any], subject: Subject, taken: Container[str]) -> None:
        """`entry` is from KERNELS, and `taken` has the names of the other ops."""
        self.name, self.entry, self.subject = name, entry, subject
        self.op = free_name(entry.get("op", name), ())
        if self.op in taken:
            self.op += "_traced"
        self.traced = subject.traced()
        self.values = {key: np.asarray(from_torch(x)) for key, x in subject.examples.items()}
        dtypes = list(map(dtype_of, self.values.values()))
        floats = [dtype for dtype in dtypes if dtype.is_real]
        self.dtype = min(floats, key=lambda dtype: dtype.bits, default=dtypes[0])
        self.gradients = subject.differentiated if entry.get("grad") else []
        if entry.get("grad") and not self.gradients:
            raise UsageError("grad=True needs an input or a parameter that is a float")
        if entry.get("grad") and subject.constant:
            raise UsageError(
                f"the kernel has no parameter for the reference's {', '.join(subject.constant)}, so that gradient "
                "cannot be checked; give it one of the same name and shape, or turn requires_grad off"
            )
        self.allows = parse_allows(entry.get("allows", ()))
        self.is_strict = subject.is_strict

    def description(self) -> dict[str, Any]:
        """What the harness is told: the spec, the example's lengths, and its values unless they are too many."""
        is_small = sum(prod(x.shape) for x in self.values.values()) <= _MOST_SENT
        values = list(map(packed_table, self.values.values())) if is_small else []
        found = {"spec": self._spec(), "lengths": self.traced.lengths, "values": values, "notes": [*self._notes()]}
        return found | {"written": list(self.entry.get("written", ()))}

    def _spec(self) -> dict[str, Any]:
        traced = self.traced
        spec = {
            "op": self.op,
            "summary": f"what {_name_of(self.subject.reference)} computes",
            "family": "traced",
            "operands": {name: self._operand(name, dict(fields)) for name, fields in traced.operands.items()},
            "dtypes": [self.dtype.name],
            "accuracy": {"narrows": True},
            "formula": traced.formula,
            "domain": {self.dtype.name: [*self._ordinary_values(), *traced.domain, *traced.conditions]},
            "tables": {name: packed_table(x) for name, x in traced.tables.items()},
            "gradients": self.gradients,
        }
        return {key: value for key, value in spec.items() if value}

    def _operand(self, name: str, fields: dict[str, Any]) -> dict[str, Any]:
        """Integers that index nothing stay in the example's range, since they may be lengths, positions or flags."""
        x = self.values[name]
        if dtype_of(x).is_integer and "below" not in fields and x.itemsize > 1 and x.size and 0 <= x.min() < 1 << 16:
            fields |= {"below": min(int(x.max()) + 1, 2**31 - 1), "least": int(x.min())}
        if fields["dtype"] == self.dtype.name and "below" not in fields:
            del fields["dtype"]
        return fields | ({"parameter": True} if name in self.subject.held else {})

    def _ordinary_values(self) -> Iterator[str]:
        """Those of ordinary size, and whatever else the example has."""
        for name, x in self.values.items():
            if dtype_of(x).is_real and not self.is_strict:
                wide = widen(x)
                largest = max(ORDINARY_SIZE, 1.01 * float(np.abs(wide).max(initial=0, where=np.isfinite(wide))))
                others = [f"{name} == {end}" for end in (-np.inf, np.inf) if np.any(wide == end)]
                if np.isnan(wide).any():
                    others.append(f"isnan({name})")
                yield " or ".join([ordinary_size(name, largest), *others])

    def signatures(self) -> dict[str, Signature]:
        forward = Signature(list(self.values), {}, False, is_program=True, plain_mode="fused", is_custom=True)
        backward = replace(forward, defaults={REQUIRES_GRAD: None, RETAIN_GRAPH: False}, upstream=1)
        return {self.op: forward, self.op + BACKWARD: backward}

    def kernels(self, allows: tuple[str, ...]) -> Iterator[Kernel]:
        """`allows` are the file's."""
        usual = set() if self.is_strict else set(OF_GRADIENTS)
        if not all(map(_is_finite, self.values.values())):
            usual.discard("finite_inputs")
        own = {key: value for key, value in self.entry.items() if key not in ENTRY_KEYS}
        own |= {"op": self.op, "name": self.name, "arrays": self.subject.arrays, "dims": self._dims()}
        own |= {"allows": (*usual, *allows, *self.allows, *self.traced.allows)}
        if self.subject.is_compiled:
            own.setdefault("compilations", _COMPILATIONS)
        if own.get("contiguous") is True:  # Autograd passes an upstream gradient in any layout.
            own["contiguous"] = list(self.values)
        kernel = Kernel(**{"mode": "fused", **own}, is_traced=True)
        yield kernel
        if self.gradients:
            yield replace(kernel, op=self.op + BACKWARD)

    def _dims(self) -> dict[str, Any]:
        """Any operand's axis may name a dimension. None is empty unless it is asked to be, or is so in the example."""
        given, lengths = self.entry.get("dims") or {}, self.traced.lengths
        if not isinstance(given, Mapping):
            raise UsageError(f'"dims" maps names to lengths, like {{"x_1": [64, 128]}}, not {given!r}')
        axes = {
            f"{name}_{axis}": dim for name, x in self.traced.operands.items() for axis, dim in enumerate(x["shape"])
        }
        least = {name: {"min": 1} for name, n in lengths.items() if n and not self.is_strict}
        found: dict[str, Any] = dict(least)
        for name, limits in given.items():
            if (dim := name if name in lengths else axes.get(name)) not in lengths:
                raise UsageError(f'"dims": {name!r} is no free dimension; the shapes are {self.shapes_in_words()}')
            found[dim] = {**least.get(dim, {}), **limits} if isinstance(limits, Mapping) else limits
        return found

    def shapes_in_words(self) -> str:
        shapes = [f"{name}[{', '.join(map(str, x['shape']))}]" for name, x in self.traced.operands.items()]
        conditions = [each for each in self.traced.conditions if not re.fullmatch(r"\w+ >= 1", each)]
        return ", ".join(shapes) + (f", where {' and '.join(conditions)}" if conditions else "")

    def _notes(self) -> Iterator[str]:
        yield f"the shapes are {self.shapes_in_words()}"
        for name, fields in self._spec()["operands"].items():
            if "below" in fields:
                sentinel = f", or {fields['sentinel']}" if fields.get("sentinel") is not None else ""
                yield f"{name} is from {fields.get('least', 0)} to under {fields['below']}{sentinel}"
        if self.subject.constant:
            yield f"{', '.join(self.subject.constant)} keep their values, since the kernel has no parameter for them"
        if self.gradients:
            yield f"gradients are checked for {', '.join(self.gradients)}"
            yield "in small cases, a second forward call on other values comes before the backward pass"
            yield "with retain_graph=True, the gradients are those of a second backward pass"
            if not self.is_strict:
                yield "a backward pass may overwrite its inputs and the upstream gradient, unless strict=True"
        if self.dtype.bits == 16 and self.dtype.is_real and "intermediates" not in self.entry:
            yield f'values on the way may round to {self.dtype}, unless intermediates="float32"'
        yield from self.subject.notes


def _is_finite(x: Array) -> bool:
    return not dtype_of(x).is_real or bool(np.isfinite(widen(x)).all())


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)
    return re.sub(r"[<>]", "", getattr(function, "__name__", type(function).__name__))
