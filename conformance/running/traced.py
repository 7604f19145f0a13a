"""The specs and the declarations of the kernels of one backend that have references."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...backends.protocol import Kernel
from ...backends.worker.client import Client
from ...spec.dtypes import DType
from ...spec.loading.registry import Registry
from ...spec.loading.yaml_reader import Document
from ...spec.op import OpSpec
from ..checking.judge import Judge
from ..plan import Plan
from .fitting import Fitting
from .ties import tied

TRACED = Path("the traced reference")
"""In place of the file of a spec."""
_ASSUMED = "the kernel fails where they differ, though the reference does not relate them; an example can ask for that"


def traced_specs(specs: Iterable[Mapping[str, Any]], base: Registry) -> Registry:
    return Registry((Document(TRACED, spec, {(): 1}) for spec in specs), base)


class TracedKernels:
    """What has been found of a backend's traced kernels. It narrows their declarations in the client's description."""

    def __init__(self, client: Client, written: Registry, plan: Plan) -> None:
        self.client, self.written, self.plan = client, written, plan
        self._specs: dict[str, Registry] = {}
        """By kernel, with its ties."""
        self._notes: dict[str, list[str]] = {}

    def of(self, op: str, dtype: DType) -> tuple[OpSpec, list[str]]:
        """The spec to check the op by, and what there is to say of it."""
        number = self._number(op)
        if (name := self.client.description.kernels[number].name) not in self._specs:
            self._tie(name, dtype, Fitting.assumed_ties, _ASSUMED)
            self._tie(name, dtype, Fitting.ties, "the kernel declines calls in which they differ")
            self._fix(name, dtype, Fitting.written_lengths, "the kernel has that number in its code, and fails at half")
            self._fix(name, dtype, Fitting.assumed_lengths, "so is that axis of another input, and the kernel needs it")
        spec = self._specs[name][op]
        if op not in self._notes:
            fitting = Fitting(Judge(self.client, number, spec), dtype, self.client.description.traced[name], self.plan)
            self._declare({number: fitting.fitted()})
            self._notes[op] = fitting.notes
        return spec, self._notes[op]

    def _number(self, op: str) -> int:
        return next(number for number, kernel in enumerate(self.client.description.kernels) if kernel.op == op)

    def _declare(self, kernels: Mapping[int, Kernel], **fields: Any) -> None:
        every = [kernels.get(number, old) for number, old in enumerate(self.client.description.kernels)]
        self.client.description = replace(self.client.description, kernels=every, **fields)

    def _own(self, name: str) -> dict[int, Kernel]:
        return {number: kernel for number, kernel in enumerate(self.client.description.kernels) if kernel.name == name}

    def _forward(self, name: str, dtype: DType) -> Fitting:
        example = self.client.description.traced[name]
        if name not in self._specs:
            self._specs[name] = traced_specs([example.spec], self.written)
        op = example.spec["op"]
        return Fitting(Judge(self.client, self._number(op), self._specs[name][op]), dtype, example, self.plan)

    def _tie(self, name: str, dtype: DType, find: Callable[[Fitting], Mapping[str, str]], why: str) -> None:
        if follows := find(fitting := self._forward(name, dtype)):
            example = tied(fitting.example, follows, why)
            self._specs[name] = traced_specs([example.spec], self.written)
            kernels = {
                number: replace(x, dims={k: v for k, v in x.dims.items() if k not in follows})
                for number, x in self._own(name).items()
            }
            self._declare(kernels, traced={**self.client.description.traced, name: example})

    def _fix(self, name: str, dtype: DType, find: Callable[[Fitting], Mapping[str, int]], why: str) -> None:
        if fixed := find(fitting := self._forward(name, dtype)):
            notes = (f"{dim} is {n}: {why}" for dim, n in fixed.items())
            example = fitting.example._replace(notes=[*fitting.example.notes, *notes])
            dims = {dim: [n] for dim, n in fixed.items()}
            kernels = {number: replace(x, dims={**x.dims, **dims}) for number, x in self._own(name).items()}
            self._declare(kernels, traced={**self.client.description.traced, name: example})
