"""The specs and the backend processes that one harness process works with."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, product
from typing import Any

from msgspec import Struct
from threadpoolctl import threadpool_limits

from ...backends.loading import is_builtin
from ...backends.sources import spec_sources
from ...backends.worker.allocator import keep_freed_memory
from ...backends.worker.client import Client
from ...backends.worker.machine import describe_machine, spare_memory
from ...backends.worker.provenance import digest_of, name_from
from ...spec.dtypes import DTYPES, parse_dtypes
from ...spec.errors import BackendUnavailable, SpecError, UsageError, unknown
from ...spec.loading.registry import BUILTIN_FOLDER, EXCEPT, load_specs
from ...spec.op import OpSpec
from ...spec.program import MODES
from ..checking.evidence import NO_MEMORY
from ..generation.cache import CaseCache
from ..generation.generator import CaseGenerator
from ..generation.profiles import PROFILES
from ..generation.spec_trial import try_spec
from ..large.shapes import check_shape
from ..plan import Plan
from ..results.baseline import Entry
from ..results.model import BackendInfo, Cell, Key
from .cell import check_cell, claims
from .large import add_large_cases
from .traced import TRACED, TracedKernels, traced_specs


class CellList(Struct):
    """What a plan comes to, once its backends have said what they implement."""

    machine: str
    backends: list[BackendInfo]
    keys: list[Key]
    claimed: list[Key]
    """The cells that have a kernel to run."""
    case_bytes: float = 0
    """About the memory that one job needs for the plan's shapes and large cases."""

    def others(self) -> list[Key]:
        claimed = set(self.claimed)
        return [key for key in self.keys if key not in claimed]

    def unchecked(self, key: Key) -> Cell:
        return unchecked_cell(key, next(info.error for info in self.backends if info.name == key[0]))


def unchecked_cell(key: Key, error: str) -> Cell:
    backend, op, dtype, mode = key
    verdict = "unavailable" if error else "unsupported"
    return Cell(backend=backend, op=op, dtype=dtype, mode=mode, verdict=verdict, reason=error.partition("\n")[0])


class Session:
    def __init__(self, plan: Plan, locate: Callable[[str], str] = str) -> None:
        """`locate` finds the plan's files on this machine."""
        keep_freed_memory()
        self.plan, self._locate = plan, locate
        self.specs = self._written_specs = load_specs(map(locate, plan.specs))
        self._traced_specs: dict[str, Any] = {}
        self._traced: dict[str, TracedKernels] = {}
        self._case_cache = CaseCache(plan)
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
        if backend not in self._clients:
            try:
                self._clients[backend] = client = self._start(backend)
                self._add_traced_specs(backend, client)
            except BackendUnavailable as error:
                self._clients[backend] = error
            except UsageError as error:
                raise UsageError(str(error) if backend in str(error) else f"{backend}: {error}") from None
        if isinstance(client := self._clients[backend], BackendUnavailable):
            raise client
        return client

    def _start(self, backend: str, **options: Any) -> Client:
        plan, ops = self.plan, self._written_specs.signatures()
        options |= {"settings": plan.settings, "timeout": plan.timeout, "python": plan.python}
        return Client(self._locate(backend), ops, in_process=plan.in_process, **options)

    def _add_traced_specs(self, backend: str, client: Client) -> None:
        for spec in (example.spec for example in client.description.traced.values()):
            if self._traced_specs.setdefault(spec["op"], spec) != spec:
                raise UsageError(f"another backend has another reference for {spec['op']}; give one of them its own op")
        if client.description.traced:
            self.specs = traced_specs(self._traced_specs.values(), self._written_specs)
            self._traced[backend] = TracedKernels(client, self._written_specs, self.plan)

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
            given=self.client(backend).given_settings,
            hints=list(found.hints),
            code=self._spec_digests(found.origin.get("root", os.getcwd())) | self.code(backend),
        )

    def _spec_digests(self, root: str) -> dict[str, str]:
        files = spec_sources(map(self._locate, self.plan.specs), self.specs)
        return {name_from(root, file): digest_of(file) for file in files}

    def code(self, backend: str) -> dict[str, str]:
        """What the backend's workers are known to have loaded from the user's project."""
        client = self._clients.get(backend)
        return client.loaded if isinstance(client, Client) else {}

    def cell_list(self) -> CellList:
        """An op or mode that a backend lacks gets cells only if the plan names it."""
        plan = self.plan
        names_ops = any(not pattern.startswith(EXCEPT) for pattern in plan.ops)
        dtypes = parse_dtypes(plan.dtypes or DTYPES)
        for mode in plan.modes:
            if mode not in MODES:
                raise UsageError(unknown("mode", mode, MODES))
        cell_list = CellList(describe_machine(), [self._backend_info(backend) for backend in plan.backends], [], [])
        plain = [info.name for info in cell_list.backends if {"file", "module"} & info.origin.keys()]
        ops = self.specs.matching(plan.ops, {x.op for name in plain for x in self.client(name).description.kernels})
        settings = {key for info in cell_list.backends for key in info.settings}
        for key in plan.settings:
            if key not in settings and not any(info.error for info in cell_list.backends):
                raise UsageError(unknown("setting", key, sorted(settings)))
        for info in cell_list.backends:
            kernels = [] if info.error else self.client(info.name).description.kernels
            for op in ops:
                if (own := [kernel for kernel in kernels if kernel.op == op]) or info.error or names_ops:
                    spec, modes = self.specs[op], plan.modes or {kernel.mode for kernel in own or kernels} or {"eager"}
                    chosen = [mode for mode in MODES if mode in modes]
                    for mode, dtype in product(chosen, [dtype for dtype in spec.dtypes if dtype in dtypes]):
                        if spec.has_cell(dtype, mode):
                            cell_list.keys.append(key := (info.name, op, dtype.name, mode))
                            if any(claims(kernel, *key[1:]) for kernel in own):
                                cell_list.claimed.append(key)
            info.ops = list(dict.fromkeys(key[1] for key in cell_list.claimed if key[0] == info.name))
        for op in dict.fromkeys(key[1] for key in cell_list.claimed):
            if self.specs[op].file.parent != BUILTIN_FOLDER and self.specs[op].file != TRACED:
                with _blaming(self.specs[op]):
                    try_spec(self.specs[op])
        generators = dict(self._generators(cell_list.claimed))
        cell_list.case_bytes = max((check_shape(shape, generators) for shape in plan.shapes), default=0)
        if plan.large:  # Each job takes what there is.
            cell_list.case_bytes = min(spare_memory(), 2**62)
        return cell_list

    def _generators(self, keys: Sequence[Key]) -> Iterator[tuple[CaseGenerator, int | None]]:
        """Each with the memory of its kernel's device.

        Making one checks that its kernel's `dims` suit the op, so those are made even with no shape to check.
        """
        for backend, own in groupby(keys, lambda key: key[0]):
            described = self.client(backend).description
            kernels = [kernel for kernel in described.kernels if kernel.dims or self.plan.shapes]
            for (_, op, dtype, mode), kernel in product(own, kernels):
                if claims(kernel, op, dtype, mode):
                    generator = CaseGenerator(self.specs[op], DTYPES[dtype], kernel, self.plan.profile, self.plan.seed)
                    yield generator, described.device_bytes.get(kernel.arrays)

    def check(self, key: Key, entry: Entry | None = None) -> Cell:
        """`entry` is the baseline's.

        The oracle's matrix products are small unless a shape was asked for. On a busy machine, threads that wait for
        each other make them ten times as slow. A kernel in a process of its own keeps its threads.
        """
        try:
            client = self.client(key[0])
            with _blaming(spec := self.specs[key[1]]), threadpool_limits(None if self.plan.shapes else 1, "blas"):
                restarts = ("built-in" if is_builtin(key[0]) else "own") in PROFILES[self.plan.profile].restarts
                notes: list[str] = []
                if spec.file == TRACED:
                    (spec, notes), restarts = self._traced[key[0]].of(key[1], DTYPES[key[2]]), False
                cell = check_cell(client, spec, key, self._case_cache, entry, restarts)
                cell.notes = [*notes, *cell.notes]
                add_large_cases(client, spec, cell, self.plan, entry)
                return cell
        except BackendUnavailable as error:
            return unchecked_cell(key, str(error))
        except MemoryError:
            self._case_cache = CaseCache(self.plan)
            return unchecked_cell(key, f"{NO_MEMORY} to make or judge a case; use smaller shapes, or fewer jobs")


@contextmanager
def _blaming(spec: OpSpec) -> Iterator[None]:
    """Whatever stops the check of a user's op names its spec."""
    try:
        yield
    except (SpecError, BackendUnavailable, MemoryError, OSError):
        raise
    except Exception as error:
        if spec.is_builtin:
            raise
        cause = error if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        raise SpecError(spec.file, spec.line, f"cannot check {spec.name}: {cause}") from None
