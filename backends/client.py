"""The harness's end of a backend: calls go in, observations come out, and a death is one of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..spec.errors import BackendUnavailable, UsageError
from .calls import Call, Observation
from .host import Host
from .process import Deadline, WorkerProcess
from .protocol import Kernel, kernel_from_json

COMPILE_SECONDS = 20
"""The least extra time for loading a backend and for a call of a new signature, which may compile."""
ELEMENTS_PER_TIMEOUT = 1 << 18


@dataclass(frozen=True)
class Description:
    kernels: Sequence[Kernel]
    origin: Mapping[str, str]
    versions: Mapping[str, str]
    settings: Mapping[str, str]
    hints: Sequence[str]
    is_on_gpu: bool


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
    ) -> None:
        """Raises UsageError or BackendUnavailable if the backend does not load."""
        self._load = {"source": source, "ops": ops, "settings": dict(settings)}
        self._python = python
        self.timeout = timeout
        self._host = Host(**self._load) if in_process else None
        self._process: WorkerProcess | None = None
        self._compiled: set[Any] = set()
        fields: Any = self._host.description if self._host else self._start()
        self.description = Description(**fields | {"kernels": [kernel_from_json(k) for k in fields["kernels"]]})

    @property
    def _compile_seconds(self) -> float:
        return max(COMPILE_SECONDS, 2 * self.timeout)

    def _start(self) -> dict[str, Any]:
        process = self._process = WorkerProcess(self._python)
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
        """One observation for each call, up to the first that kills the process. A `result` lasts until the next batch.

        With `continues`, the last batch's last result must survive this batch's first call.
        `limit` replaces the usual time limit for each call.
        """
        if not calls:
            return []
        if self._host:
            return list(self._host.observe(kernel, calls, continues))
        if not self._process:
            self._start()
        process = self._process
        assert process
        seen: list[Observation] = []
        limits = [limit or self._time_limit(kernel, call) for call in calls]
        try:
            process.clear_output()
            process.deadline = Deadline([self.timeout + self._compile_seconds])
            process.channel.send_calls(kernel, calls, continues)
            process.deadline = Deadline(limits, process.channel.returned)
            for observation in process.channel.receive_observations(calls):
                seen.append(observation)
                if observation.status == "crash":  # The process lives, but after a CUDA fault nothing in it works.
                    break
            process.deadline = None
            if seen[-1].status == "crash" or process.missed:  # A limit can run out just as the last reply comes.
                self.restart()
        except (EOFError, OSError):
            del seen[len(calls) - 1 :]
            if missed := process.missed:
                detail = f"the kernel was still running after {missed.limits[missed.step]:.3g} s"
                seen[missed.step :] = [Observation("timeout", detail=detail)]
            else:
                seen.append(Observation("crash", detail=process.last_words()))
            self.restart()
        except BaseException:
            self.restart()
            raise
        return seen

    def _time_limit(self, kernel: int, call: Call) -> float:
        size = math.prod(call.out_shape)
        # What JIT compilers specialize on: the program, and each operand's rank and kind of layout.
        signature: tuple[Any, ...] = kernel, call.program.text
        for operand in call.operands:
            size, strides = max(size, operand.values.size), operand.strides
            signature += (len(strides), strides[0] == 1, strides[-1] == 1) if strides else (0,)
        seconds = self.timeout * (1 + size // ELEMENTS_PER_TIMEOUT)
        if signature in self._compiled:
            return seconds
        self._compiled.add(signature)
        return seconds + self._compile_seconds
