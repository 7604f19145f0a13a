"""Holds one loaded backend and observes its calls. It runs in the worker, or here with `--in-process`."""

import platform
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from ...spec.dtypes import Array
from ...spec.errors import BackendUnavailable, OpconformError
from ...spec.program import Program, frozen
from ..calls import Call, Observation
from ..instrumentation.bridge import Bridge, DeviceFault, bridge_for
from ..instrumentation.probe import Compiled, Probe
from ..instrumentation.stretching import prepare_large
from ..loading import apply_settings, is_builtin, load_backend
from ..plain import PlainBackend, PlainCall
from ..protocol import Signature, checked
from .allocator import keep_freed_memory
from .provenance import Provenance

_OUR_FOLDER = str(Path(__file__).parents[1])
MAX_DETAIL = 2000
_WORKING_BYTES = 64
"""For each element of a call: what a kernel may well need for its temporaries."""
_OUT_OF_MEMORY = r"(?i)out ?of ?memory|(can't|cannot|failed to|unable to) allocate|bad_alloc|resource_exhausted"
"""How frameworks say so, in exceptions of their own."""


def describe_exception(error: BaseException) -> str:
    """The exception on the first line, then the last frames of the backend's own code."""
    frames = list(traceback.extract_tb(error.__traceback__))
    if cause := error.__cause__:  # Triton's interpreter, for one, wraps what a kernel's own line raised.
        frames += traceback.extract_tb(cause.__traceback__)
    frames = [frame for frame in frames if not frame.filename.startswith((_OUR_FOLDER, "<frozen"))]
    lines = [f"{type(error).__name__}: {error}"[:MAX_DETAIL].removesuffix(": ")]
    lines += [f"  {frame.filename}:{frame.lineno}: {frame.line}" for frame in [*frames[:1], *frames[1:][-2:]]]
    if isinstance(error, SyntaxError):
        lines.append(f"  {error.filename}:{error.lineno}: {(error.text or '').strip()}")
    return "\n".join(lines).encode(errors="backslashreplace").decode()


class Host:
    def __init__(
        self,
        source: str,
        ops: Mapping[str, Mapping[str, Any]],
        settings: Mapping[str, str],
        scratch: str,
        is_transient: bool = False,
        keep: Callable[[Array], Array] = np.ndarray.copy,
    ) -> None:
        """If it `is_transient`, no results are kept, so nobody asks which code ran."""
        self._keep = keep
        signatures = {
            name: replace(
                Signature(**{key: frozen(value) for key, value in op.items()}),
                defaults={key: frozen(value) for key, value in op["defaults"].items()},
            )
            for name, op in ops.items()
        }
        self._provenance = None if is_builtin(source) or is_transient else Provenance()
        try:
            with self._watching():
                self.backend, self._origin = load_backend(source, scratch)
                defaults = {str(key): repr(value) for key, value in getattr(self.backend, "settings", {}).items()}
                applied = apply_settings(self.backend, settings)
                declared = list(self.backend.kernels(signatures))
                traced = self.backend.traced if isinstance(self.backend, PlainBackend) else []
                signatures |= {op: signature for each in traced for op, signature in each.signatures().items()}
                self.kernels = [checked(kernel, signatures) for kernel in declared]
            versions = {"python": platform.python_version(), "numpy": np.__version__}
            kinds = dict.fromkeys(kernel.arrays for kernel in self.kernels)
            self.bridges = {arrays: bridge_for(arrays, self.backend) for arrays in kinds}
            libraries = [bridge.library for bridge in self.bridges.values() if bridge]
            for library in libraries:
                versions |= library.versions
            versions |= getattr(self.backend, "versions", {})
        except OpconformError:
            raise
        except ImportError as error:
            cause, _, frames = describe_exception(error).partition("\n")
            advice = "install what it needs there, or choose another interpreter with --python"
            message = f"{sys.executable} cannot import {source}: {cause}; {advice}\n{frames}"
            raise BackendUnavailable(message.rstrip()) from None
        except (Exception, SystemExit) as error:
            raise BackendUnavailable(f"it failed to load: {describe_exception(error)}") from None
        self.description = {
            "kernels": [asdict(kernel) for kernel in self.kernels],
            "origin": self._origin,
            "code": self.code(),
            "defaults": defaults,
            "versions": {str(name): str(version) for name, version in versions.items()},
            "settings": {str(key): repr(value) for key, value in applied.items()},
            "hints": getattr(self.backend, "hints", []),
            "traced": {each.name: each.description() for each in traced},
            "is_on_gpu": any(library.is_on_gpu for library in libraries),
            "device_bytes": {kind: x.library.device_bytes for kind, x in self.bridges.items() if x},
        }
        keep_freed_memory()
        self.compiled: dict[tuple[int, str], Compiled] = {}
        self.probe = Probe(self._keep)

    def _watching(self) -> AbstractContextManager[None]:
        return self._provenance.watching() if self._provenance else nullcontext()

    def code(self) -> dict[str, str]:
        """A digest of each of the user's files that has been loaded so far."""
        module = self.backend.module if isinstance(self.backend, PlainBackend) else self.backend
        return self._provenance.digests(self._origin["root"], module) if self._provenance else {}

    def observe(self, kernel: int, calls: Iterable[Call], continues: bool) -> Iterator[Observation]:
        """Unless the batch `continues` the last one, what it shows does not depend on that one's last result.

        The numbers after the last kernel's stand for the references of the same kernels.
        """
        if not continues:
            self.probe = Probe(self._keep)
        # Overflow and NaN are what the inputs ask for; a warning for each would bury the kernel's own output.
        with np.errstate(all="ignore"), self._watching():
            for call in calls:
                yield self._attempt(kernel, call)

    def _attempt(self, kernel: int, call: Call) -> Observation:
        bridge = self.bridges[self.kernels[kernel % len(self.kernels)].arrays]
        try:
            compiled = self._compiled(kernel, call.program, bridge)
            try:
                run = (prepare_large if call.stretch else self.probe.prepare)(compiled, call)
            except MemoryError:
                return Observation("no_memory")
            results, faults = run()
            return Observation("ok", results, faults=faults)
        except DeviceFault as error:
            is_refusal = call.invalid and "device-side assert" in str(error)
            return Observation("refused" if is_refusal else "crash", detail=str(error))
        except BackendUnavailable as error:
            return Observation("unavailable", detail=str(error))
        except MemoryError as error:
            detail = describe_exception(error)
        except NotImplementedError as error:
            return Observation("declined", detail=describe_exception(error).partition("\n")[0].partition(": ")[2])
        except SystemExit as error:
            return Observation("crash", detail=f"the kernel called exit({error.code!r})")
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if call.stretch and re.search(_OUT_OF_MEMORY, f"{type(error).__name__}: {error}"):
                return Observation("no_memory")
            return Observation("raised", detail=describe_exception(error))
        # Only here is what the kernel had allocated free again.
        return Observation("raised", detail=detail) if _has_room_for(call, bridge) else Observation("no_memory")

    def _compiled(self, kernel: int, program: Program, bridge: Bridge | None) -> Compiled:
        if (key := (kernel, program.text)) not in self.compiled:
            if kernel < len(self.kernels):
                function = self.backend.compile(program, self.kernels[kernel])
            else:
                assert isinstance(self.backend, PlainBackend)
                function = self.backend.subject(self.kernels[kernel - len(self.kernels)].name).in_float64(program)
            is_plain = isinstance(function, PlainCall)
            names = [x.name for x in program.inputs]
            forms = ["tensor" if is_plain and x.scalar else program.forms[x.name] for x in program.inputs]
            takes_out = is_plain and function.takes_out
            self.compiled[key] = Compiled(function, names, forms, program.records, takes_out, bridge)
        return self.compiled[key]


def _has_room_for(call: Call, bridge: Bridge | None) -> bool:
    """A kernel that runs out of memory is at fault only if there is plenty for a call of this size."""
    if call.stretch:
        return False
    size = _WORKING_BYTES * max(prod(call.out_shape), *(operand.values.size for operand in call.operands))
    try:
        bridge.library.allocate(size) if bridge else np.empty(size, np.uint8)
    except MemoryError:
        return False
    return True
