"""The harness's end of a backend: calls go in, observations come out, and a death is one of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from ...spec.dtypes import Array
from ...spec.errors import BackendUnavailable, UsageError
from ...spec.tables import table_values
from ..calls import Call, Observation
from ..loading import is_builtin
from ..protocol import Kernel, kernel_from_json
from .host import Host
from .machine import spare_memory
from .process import Deadline, WorkerProcess, temporary_space
from .provenance import add_code
from .wire import RELOAD

COMPILE_SECONDS = 20
"""The least extra time for loading a backend and for a call of a new signature, which may compile."""
ELEMENTS_PER_TIMEOUT = 1 << 18
_ENDS_THE_PROCESS = ("crash", "refused", "unavailable")
"""A worker that says so still lives, but its later calls would be of no use, as after a CUDA fault."""


def changed_during_the_run(files: Sequence[str]) -> str:
    return f"{', '.join(files)} changed during the run, so its results would be of different code; run it again"


class TracedExample(NamedTuple):
    """What a reference was traced on, with the spec that came of it."""

    spec: Mapping[str, Any]
    lengths: Mapping[str, int]
    values: Sequence[Array]
    """Of each operand; none if they were too many to send."""
    notes: Sequence[str]
    """What was inferred from it."""
    written: Sequence[int] = ()
    """Its sizes that the kernel's code has as numbers."""


def _example(spec: Any, lengths: Any, values: Any, notes: Any, written: Any = ()) -> TracedExample:
    arrays = [table_values(x["dtype"], tuple(x["shape"]), x["zlib"]) for x in values]
    return TracedExample(spec, lengths, arrays, notes, written)


@dataclass(frozen=True)
class Description:
    kernels: Sequence[Kernel]
    origin: Mapping[str, str]
    versions: Mapping[str, str]
    settings: Mapping[str, str]
    defaults: Mapping[str, str]
    """Of the settings."""
    hints: Sequence[str]
    traced: Mapping[str, TracedExample]
    """By the name of each kernel that has a reference."""
    is_on_gpu: bool
    device_bytes: Mapping[str, int | None]
    """By the kind of arrays, the memory of their device."""


class Client:
    def __init__(
        self,
        source: str,
        ops: Mapping[str, Any],
        *,
        settings: Mapping[str, str],
        timeout: float,
        python: str | None = None,
        in_process: bool = False,
        is_transient: bool = False,
        previous: "Client | None" = None,
    ) -> None:
        """Takes over the process of `previous`. Raises UsageError or BackendUnavailable if nothing loads."""
        self._scratch: TemporaryDirectory[str] | None = previous._scratch if previous else None
        if not (self._scratch or is_builtin(source)):
            with temporary_space():
                self._scratch = TemporaryDirectory(prefix="opconform-")
        scratch = self._scratch.name if self._scratch else ""
        self._load: dict[str, Any] = {"source": source, "ops": ops, "settings": dict(settings), "scratch": scratch}
        self._load["is_transient"] = is_transient
        self.loaded: dict[str, str] = {}
        """A digest of each of the user's files that its processes loaded, as of the last `note_loaded_code`."""
        self._python = python
        self.timeout = timeout
        self._host = Host(**self._load) if in_process else None
        self._process: WorkerProcess | None = None
        self._compiled: set[Any] = set()
        fields: Any = self._host.description if self._host else self._start(previous and previous._released())
        self._add_code(fields.pop("code"))
        fields["traced"] = {name: _example(**each) for name, each in fields["traced"].items()}
        self.description = Description(**fields | {"kernels": [kernel_from_json(k) for k in fields["kernels"]]})

    def _add_code(self, loaded: Mapping[str, str]) -> None:
        if changed := add_code(self.loaded, loaded):
            self.restart()
            raise BackendUnavailable(changed_during_the_run(changed))

    def note_loaded_code(self) -> None:
        """For what the kernels load only when they are called."""
        if self._host:
            self._add_code(self._host.code())
        elif (process := self._process) and self._scratch:
            try:
                process.deadline = Deadline([self.timeout + self._compile_seconds])
                process.channel.send_calls(0, [], False)
                loaded, process.deadline = process.channel.receive()[0], None
            except (EOFError, OSError):
                self.restart()
            else:
                self._add_code(loaded)

    @property
    def given_settings(self) -> dict[str, str]:
        """Those of the backend's that the user gave, as it read them."""
        return {key: value for key, value in self.description.settings.items() if key in self._load["settings"]}

    @property
    def _compile_seconds(self) -> float:
        return max(COMPILE_SECONDS, 2 * self.timeout)

    def _released(self) -> WorkerProcess | None:
        """Its process, waiting for another backend."""
        try:
            if self._process:
                self._process.channel.send_calls(RELOAD, [], False)
        except OSError:
            self.restart()
        process, self._process = self._process, None
        return process

    def _start(self, process: WorkerProcess | None = None) -> dict[str, Any]:
        process = self._process = process or WorkerProcess(self._python)
        limit = self.timeout + 2 * self._compile_seconds
        try:
            process.deadline = Deadline([limit])
            process.channel.send(self._load)
            reply = process.channel.receive()[0]
            process.unlink_shared()
            process.deadline = None
        except (EOFError, OSError):
            cause = f"it was still loading after {limit:g} s" if process.missed else process.last_words()
            reply = {"error": f"it failed to load: {cause}", "exit_status": BackendUnavailable.exit_status}
        except BaseException:
            self.restart()
            raise
        if "error" in reply:
            self.restart()
            raise (UsageError if reply["exit_status"] == UsageError.exit_status else BackendUnavailable)(reply["error"])
        return reply

    @property
    def has_run(self) -> bool:
        """Whether its process has made a call."""
        return bool(self._compiled)

    def restart(self, grace: float = 0) -> None:
        """The next call gets a fresh process."""
        process, self._process = self._process, None
        self._compiled.clear()
        if process:
            process.close(grace)

    def close(self) -> None:
        self.restart(grace=2)

    def observe(
        self, kernel: int, calls: Sequence[Call], *, continues: bool = False, limit: float | None = None
    ) -> list[Observation]:
        """One observation for each call, up to the first that kills the process. Results last until the next batch.

        With `continues`, the last batch's last result must survive this batch's first call.
        `limit` replaces the usual time limit for each call.
        """
        if not calls:
            return []
        if self._host:
            seen = list(self._host.observe(kernel, calls, continues))
        else:
            seen = self._ask(kernel, calls, continues, limit)
        if stopped := next((each for each in seen if each.status == "unavailable"), None):
            raise BackendUnavailable(stopped.detail)
        return seen

    def observe_reference(self, kernel: int, calls: Sequence[Call]) -> list[Observation]:
        """Of a traced kernel's reference, in float64."""
        return self.observe(kernel + len(self.description.kernels), calls)

    def _ask(self, kernel: int, calls: Sequence[Call], continues: bool, limit: float | None) -> list[Observation]:
        if not self._process:
            self._add_code(self._start()["code"])
        process = self._process
        assert process
        seen: list[Observation] = []
        limits = [limit or self._next_limit(kernel, call) for call in calls]
        is_large = any(call.stretch for call in calls)
        try:
            process.limit_memory(spare_memory() if is_large else None)
            process.clear_output()
            process.deadline = Deadline([self.timeout + self._compile_seconds])
            process.channel.send_calls(kernel, calls, continues)
            process.deadline = Deadline(limits, process.channel.returned)
            for observation in process.channel.receive_observations(calls):
                seen.append(observation)
                if observation.status in _ENDS_THE_PROCESS:
                    break
            process.deadline = None
            # A limit can run out just as the last reply comes.
            if seen[-1].status in _ENDS_THE_PROCESS or process.missed:
                self.restart()
        except (EOFError, OSError):
            del seen[len(calls) - 1 :]
            if missed := process.missed:
                detail = f"the kernel was still running after {missed.limits[missed.step]:.3g} s"
                seen[missed.step :] = [Observation("timeout", detail=detail)]
            else:
                words = process.last_words()
                seen.append(Observation("no_memory" if is_large and process.was_killed else "crash", detail=words))
            self.restart()
        except BaseException:
            self.restart()
            raise
        return seen

    def time_limit(self, call: Call) -> float:
        """Without the time for compiling."""
        size = max([math.prod(call.out_shape)] + [operand.values.size for operand in call.operands])
        size = call.stretch.work if call.stretch else size
        return self.timeout * (1 + size // ELEMENTS_PER_TIMEOUT)

    def _next_limit(self, kernel: int, call: Call) -> float:
        # What JIT compilers specialize on: the program, and each array's rank and kind of layout.
        signature: tuple[Any, ...] = kernel, call.program.text
        for operand in call.operands + call.outs:
            strides = operand.strides
            signature += (len(strides), strides[0] == 1, strides[-1] == 1) if strides else (0,)
        if signature in self._compiled:
            return self.time_limit(call)
        self._compiled.add(signature)
        return self.time_limit(call) + self._compile_seconds
