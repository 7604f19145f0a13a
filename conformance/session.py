"""The specs and the backend processes that one harness process works with."""

import os
import platform
import re
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

from msgspec import Struct

from ..backends.allocator import keep_freed_memory
from ..backends.client import Client
from ..oracle.comparison import compare
from ..oracle.question import Question
from ..spec.dtypes import DTYPES, parse_dtypes
from ..spec.errors import BackendUnavailable, SpecError, UsageError, unknown
from ..spec.op import OpSpec
from ..spec.program import MODES
from ..spec.registry import BUILTIN_FOLDER, load_specs
from .baseline import Entry
from .cell import check_cell, claims
from .plan import Plan
from .programs.checking import check_formula
from .results import BackendInfo, Cell, Failure, Key
from .shelf import Shelf


class Survey(Struct):
    """What a plan comes to, once its backends have said what they implement."""

    machine: str
    backends: list[BackendInfo]
    keys: list[Key]
    claimed: list[Key]
    """The cells that have a kernel to run."""

    def others(self) -> list[Key]:
        claimed = set(self.claimed)
        return [key for key in self.keys if key not in claimed]

    def unchecked(self, key: Key) -> Cell:
        return _unchecked(key, next(info.error for info in self.backends if info.name == key[0]))


def _unchecked(key: Key, error: str) -> Cell:
    backend, op, dtype, mode = key
    verdict = "unavailable" if error else "unsupported"
    return Cell(backend=backend, op=op, dtype=dtype, mode=mode, verdict=verdict, reason=error.partition("\n")[0])


def excused(cell: Cell, entry: Entry | None) -> Cell:
    """Marks a cell as known if it was inconclusive in the baseline too."""
    if entry and entry.verdict == cell.verdict == "inconclusive":
        cell.verdict, cell.accepted_because = "known", entry.reason or "inconclusive in the baseline"
    return cell


class Session:
    def __init__(self, plan: Plan, locate: Callable[[str], str] = str) -> None:
        """`locate` finds the plan's files on this machine."""
        keep_freed_memory()
        self.plan, self._locate = plan, locate
        self.specs = load_specs(map(locate, plan.specs))
        self._shelf = Shelf(plan)
        self._clients: dict[str, Client | BackendUnavailable] = {}

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for client in self._clients.values():
            if isinstance(client, Client):
                client.close()

    def client(self, backend: str) -> Client:
        plan = self.plan
        if backend not in self._clients:
            try:
                self._clients[backend] = Client(
                    self._locate(backend),
                    self.specs.signatures(),
                    settings=plan.settings,
                    timeout=plan.timeout,
                    python=plan.python,
                    in_process=plan.in_process,
                )
            except BackendUnavailable as error:
                self._clients[backend] = error
            except UsageError as error:
                raise UsageError(str(error) if backend in str(error) else f"{backend}: {error}") from None
        if isinstance(client := self._clients[backend], BackendUnavailable):
            raise client
        return client

    def uses_gpu(self) -> bool:
        return any(isinstance(client, Client) and client.description.is_on_gpu for client in self._clients.values())

    def _backend_info(self, backend: str) -> BackendInfo:
        try:
            found = self.client(backend).description
        except BackendUnavailable as error:
            return BackendInfo(name=backend, error=str(error))
        return BackendInfo(
            name=backend,
            origin=dict(found.origin),
            versions=dict(found.versions),
            settings=dict(found.settings),
            given={key: value for key, value in found.settings.items() if key in self.plan.settings},
            hints=list(found.hints),
        )

    def survey(self) -> Survey:
        """An op or mode that a backend lacks gets cells only if the plan names it."""
        plan = self.plan
        ops = self.specs.matching(plan.ops or ["*"])
        dtypes = parse_dtypes(plan.dtypes or DTYPES)
        for mode in plan.modes:
            if mode not in MODES:
                raise UsageError(unknown("mode", mode, MODES))
        survey = Survey(_describe_machine(), [self._backend_info(backend) for backend in plan.backends], [], [])
        settings = {key for info in survey.backends for key in info.settings}
        for key in plan.settings:
            if key not in settings and not any(info.error for info in survey.backends):
                raise UsageError(unknown("setting", key, sorted(settings)))
        for info in survey.backends:
            kernels = [] if info.error else self.client(info.name).description.kernels
            for op in ops:
                if (own := [kernel for kernel in kernels if kernel.op == op]) or info.error or plan.ops:
                    spec, modes = self.specs[op], plan.modes or {kernel.mode for kernel in own or kernels} or {"eager"}
                    for mode, dtype in product(
                        filter(modes.__contains__, MODES), filter(dtypes.__contains__, spec.dtypes)
                    ):
                        key = info.name, op, dtype.name, mode
                        is_claimed = any(claims(kernel, *key[1:]) for kernel in own)
                        # Any single op could be claimed in low precision before that mode had a meaning.
                        if spec.has_cell(dtype, mode) or (is_claimed and not spec.formula):
                            survey.keys.append(key)
                            survey.claimed += [key] * is_claimed
        for op in dict.fromkeys(key[1] for key in survey.claimed):
            if self.specs[op].file.parent != BUILTIN_FOLDER:
                check_examples(self.specs[op])
        return survey

    def check(self, key: Key, known: Sequence[Failure] = ()) -> Cell:
        try:
            return check_cell(self.client(key[0]), self.specs[key[1]], key, self._shelf, known)
        except BackendUnavailable as error:
            return _unchecked(key, str(error))


def check_examples(spec: OpSpec) -> None:
    """A spec whose examples and reference disagree must not be allowed to blame a kernel."""
    if spec.formula:
        return check_formula(spec)
    for dtype, examples in spec.examples.items():
        for example in examples:
            for miss in compare(Question(spec, dtype, example.inputs, example.attrs), example.results[0]).misses:
                raise SpecError(
                    spec.file, example.line, f"in {dtype}, this example disagrees with the oracle: {miss.message}"
                )


def _describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    processor = models[0] if models else platform.processor()
    return ", ".join(filter(None, [f"{platform.system()} {platform.machine()}", processor, f"{os.cpu_count()} cores"]))
