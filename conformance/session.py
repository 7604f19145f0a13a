"""The specs and the backend processes that one harness process works with."""

from ..backends.client import Client
from ..backends.memory import keep_freed_memory
from ..oracle.comparison import compare
from ..oracle.question import Question
from ..spec.dtypes import DTYPES, parse_dtypes
from ..spec.errors import BackendUnavailable, SpecError, UsageError, unknown
from ..spec.op import OpSpec
from ..spec.program import MODES
from ..spec.registry import BUILTIN_FOLDER, load_specs
from .cell import check_cell, claims
from .plan import Plan
from .results import BackendInfo, Cell, Key


class Session:
    def __init__(self, plan: Plan) -> None:
        keep_freed_memory()
        self.plan = plan
        self.specs = load_specs(plan.specs)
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
                    backend,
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

    def backend_info(self, backend: str) -> BackendInfo:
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

    def cells(self) -> list[Key]:
        """The cells that the plan asks for. An op or mode that a backend lacks counts only if it was asked for."""
        plan = self.plan
        ops = self.specs.matching(plan.ops or ["*"])
        dtypes = parse_dtypes(plan.dtypes or DTYPES)
        for mode in plan.modes:
            if mode not in MODES:
                raise UsageError(unknown("mode", mode, MODES))
        infos = [self.backend_info(backend) for backend in plan.backends]
        settings = {key for info in infos for key in info.settings}
        for key in plan.settings:
            if key not in settings and not any(info.error for info in infos):
                raise UsageError(unknown("setting", key, sorted(settings)))
        keys = []
        for info in infos:
            kernels = [] if info.error else self.client(info.name).description.kernels
            has_modes = {kernel.mode for kernel in kernels} or {"eager"}
            for op in ops:
                if info.error or plan.ops or any(kernel.op == op for kernel in kernels):
                    modes = [mode for mode in MODES if mode in (plan.modes or has_modes)]
                    keys += [
                        (info.name, op, d.name, m)
                        for m in modes
                        for d in self.specs[op].dtypes
                        if d in dtypes
                    ]
        for op in dict.fromkeys(op for _, op, _, _ in keys):
            if self.specs[op].file.parent != BUILTIN_FOLDER:
                check_examples(self.specs[op])
        return keys

    def is_claimed(self, key: Key) -> bool:
        client = self._clients.get(key[0])
        return isinstance(client, Client) and any(
            claims(kernel, *key[1:]) for kernel in client.description.kernels
        )

    def check(self, key: Key) -> Cell:
        backend, op, dtype, mode = key
        try:
            return check_cell(self.client(backend), self.specs[op], key, self.plan)
        except BackendUnavailable as error:
            return Cell(
                backend=backend, op=op, dtype=dtype, mode=mode, verdict="unavailable", reason=str(error)
            )


def check_examples(spec: OpSpec) -> None:
    """A spec whose examples and reference disagree must not be allowed to blame a kernel."""
    for dtype, examples in spec.examples.items():
        for example in examples:
            for miss in compare(Question(spec, dtype, example.inputs, example.attrs), example.expect).misses:
                raise SpecError(spec.file, example.line, f"in {dtype}, this example's {miss.message}")
