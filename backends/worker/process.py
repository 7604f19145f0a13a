"""Starts a worker process, watches it, and leaves nothing of it behind."""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ...spec.errors import BackendUnavailable
from .machine import available_memory, resident_memory
from .wire import SHARED_BYTES, Channel

# Binds the package by its path, so that another interpreter can import it without seeing our site-packages.
_BOOTSTRAP = """
import sys, types
sys.path[:] = [entry for entry in sys.path if entry]
package = sys.modules["opconform"] = types.ModuleType("opconform")
package.__path__ = [sys.argv.pop()]
from opconform.backends.worker.main import main
main()
"""
_OUTPUT_SHOWN = 1500
_OUTPUT_KEPT = 1 << 24
_POLL_SECONDS = 0.05
_LAST_BYTES = 400e6
"""Of the machine's memory. A worker can take about this much between two polls."""


def _unlink(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)


@contextlib.contextmanager
def temporary_space() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        needs = f"each worker needs {SHARED_BYTES >> 20} MB in the temporary folder {tempfile.tempdir or ''}".rstrip()
        raise BackendUnavailable(f"{needs}: {error.strerror}; set TMPDIR to a folder with room") from None


def _shared_file() -> str:
    """Its space is taken now, since a write to a mapped page that the disk has no room for kills the process."""
    handle, path = tempfile.mkstemp(prefix="opconform-")
    try:
        with open(handle, "wb") as file:
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(handle, 0, SHARED_BYTES)
            else:
                file.write(bytes(SHARED_BYTES))
    except OSError:
        _unlink(path)
        raise
    return path


class Deadline:
    """Time limits for steps that follow one another. `done` says how many steps are over."""

    def __init__(self, limits: Sequence[float], done: Callable[[], int] = lambda: 0) -> None:
        self.limits, self._done = limits, done
        self.step, self._since = 0, time.monotonic()

    def is_past(self) -> bool:
        if (step := min(self._done(), len(self.limits) - 1)) > self.step:
            self.step, self._since = step, time.monotonic()
        return time.monotonic() - self._since > self.limits[self.step]


class WorkerProcess:
    def __init__(self, python: str | None) -> None:
        with temporary_space():
            self._shared = _shared_file()
            self._output = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        command = [python or sys.executable, "-u", "-c", _BOOTSTRAP, self._shared, str(Path(__file__).parents[2])]
        try:
            self._child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._output,
                start_new_session=True,
            )
        except OSError as error:
            self._output.close()
            self.unlink_shared()
            raise BackendUnavailable(f"cannot start {command[0]}: {error.strerror}") from None
        assert self._child.stdin and self._child.stdout
        self.requests, self.replies = self._child.stdin, self._child.stdout
        self.channel = Channel(self.replies, self.requests, self._shared, is_worker=False)
        # If this process is killed outright, the pipe closes and the shell kills the worker's whole group.
        self._lifeline = None
        if sys.platform != "win32":
            reaper = ["/bin/sh", "-c", f"read line; kill -s KILL -- -{self._child.pid}"]
            quiet = subprocess.DEVNULL
            self._lifeline = subprocess.Popen(
                reaper, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
            )
        self.deadline: Deadline | None = None
        """Past it the worker is killed, which ends any read or write that waits on it."""
        self.missed: Deadline | None = None
        self._most_resident: float | None = None
        self._closing = threading.Event()
        self._watchdog = threading.Thread(target=self._watch, daemon=True)
        self._watchdog.start()

    def unlink_shared(self) -> None:
        """Once the worker has mapped the file. Windows only lets go of it at the end."""
        _unlink(self._shared)

    def limit_memory(self, more: float | None) -> None:
        """The worker is killed if it takes that many more bytes, or the machine's last, before the system picks one."""
        self._most_resident = more and resident_memory(self._child.pid) + more

    @property
    def was_killed(self) -> bool:
        """After `last_words`: by the limit on memory, or by the system, which has no other reason to."""
        return sys.platform != "win32" and self._child.returncode == -signal.SIGKILL

    def _watch(self) -> None:
        while not self._closing.wait(_POLL_SECONDS) and self._child.poll() is None:
            if (deadline := self.deadline) and deadline.is_past():
                self.missed = deadline
                break
            most = self._most_resident
            if most and (resident_memory(self._child.pid) > most or available_memory() < _LAST_BYTES):
                break
            if os.fstat(self._output.fileno()).st_size > _OUTPUT_KEPT:
                self.clear_output()
        self._kill()

    def _kill(self) -> None:
        """The worker's own children too, which would otherwise hold its pipes open."""
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(self._child.pid)], capture_output=True, check=False)
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)

    def clear_output(self) -> None:
        if os.fstat(self._output.fileno()).st_size:  # Truncating writes to the disk, even where the file is empty.
            self._output.truncate(0)

    def last_words(self) -> str:
        """How the worker ended, then the end of what it printed."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(2)
        status = self._child.returncode
        if status is None:
            ending = "the process closed its channel"
        elif -status in tuple(signal.Signals):
            ending = f"the process died of {signal.Signals(-status).name}"
        else:
            ending = f"the process exited with status {status}"
        self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 8 * _OUTPUT_SHOWN))
        noise = (
            str(Path(__file__).parents[1]),
            '"<string>"',
            "Extension modules:",
            "Current thread 0x",
            "<frozen ",
        )
        lines = self._output.read().decode(errors="replace").splitlines()
        printed = "\n".join(line for line in lines if line.strip() and not any(part in line for part in noise))
        return f"{ending}\n{printed[-_OUTPUT_SHOWN:]}".strip()

    def close(self, grace: float = 0) -> None:
        """With `grace` seconds, the worker may first run its exit handlers."""
        try:
            if grace:
                with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                    self.requests.close()
                    self._child.wait(grace)
        finally:
            self._closing.set()
            self._watchdog.join()
            self._child.wait()
            if self._lifeline:
                self._lifeline.kill()
                self._lifeline.communicate()
            for stream in (self.requests, self.replies, self._output):
                with contextlib.suppress(OSError):
                    stream.close()
            del self.channel, self.deadline, self.missed
            self.unlink_shared()
            if os.path.exists(self._shared):  # On Windows, while a result still maps it.
                atexit.register(_unlink, self._shared)
