"""Which kernel runs each op."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numba

from ...spec.dtypes import Array
from ...spec.program import Node, Program
from ..eager import op_by_op
from ..protocol import Kernel, Signature
from .formulas import ELEMENTWISE, ND_SCATTERS, SCATTERS
from .launch import Launcher


class NumbaBackend:
    def __init__(self) -> None:
        self.settings = {"threads": min(os.cpu_count() or 1, 8)}
        self.versions = {"numba": numba.__version__}

    @cached_property
    def launcher(self) -> Launcher:
        return Launcher(max(self.settings["threads"], 1))

    def kernels(self, ops: Mapping[str, Signature]) -> Iterator[Kernel]:
        return (Kernel(op=op) for op in ops if op in {*ELEMENTWISE, *SCATTERS, *ND_SCATTERS, "sum"})

    def compile(self, program: Program, kernel: Kernel) -> Callable[..., Sequence[Any]]:
        return op_by_op(program, self._function)

    def _function(self, node: Node) -> Callable[..., Array]:
        launcher, op = self.launcher, node.op
        if op in ELEMENTWISE:
            return lambda *xs: launcher.elementwise(ELEMENTWISE[op], xs, xs[0] if node.in_place else None)
        if op in SCATTERS:
            return lambda ref, indices, updates: launcher.scatter(SCATTERS[op], ref, indices[..., None], updates)
        if op in ND_SCATTERS:
            return lambda ref, indices, updates: launcher.scatter(
                ND_SCATTERS[op],
                ref if node.in_place else launcher.elementwise("identity", [ref]),
                indices,
                updates,
            )
        return launcher.sum
