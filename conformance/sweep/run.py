"""A whole sweep: what to sweep, the processes that share it, and the file from which it resumes."""

import atexit
import contextlib
import hashlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass, field
from functools import cache, reduce
from pathlib import Path
from typing import Any

from msgspec import Struct

from ...spec.dtypes import parse_dtype
from ...spec.errors import BackendUnavailable, UsageError
from ...spec.program import MODES
from ..cell import claims
from ..generation.space import InputSpace, is_pointwise
from ..merge import gaps
from ..plan import Plan
from ..results import Cell, Key, Results, Run
from ..run import cores, op_info, run_record
from ..saved import FORMAT, read_json, write_json
from ..session import Session
from .blocks import Sweeper, block_count
from .tally import combined

MOST_BITS = 32
_CODE = (".py", ".yaml", ".yml", ".c", ".cpp", ".h", ".cu", ".cuh", ".ptx", ".so", ".dll", ".dylib", ".pyd")

Task = tuple[int, int]
"""A kernel's number, and a block's."""
Progress = Callable[[Cell], None]


class Checkpoint(Struct):
    format: int
    code: str
    """A digest of what was swept. Blocks that other code passed prove nothing."""
    cell: Cell


@dataclass
class SweepRunner:
    plan: Plan
    """With one backend, op and dtype, and at most one mode."""
    attrs: Mapping[str, Any]
    out: Path
    jobs: int | None = None
    shard: tuple[int, int] = (1, 1)
    notes: list[str] = field(default_factory=list)

    def run(self, progress: Progress) -> Results:
        """Ctrl-C ends it with the blocks that it has. Call `forget` once the results are safe."""
        clock = time.perf_counter()
        with Session(self.plan) as session:
            key, attrs = self._target(session)
            record = run_record(self.plan, session.survey(), self.shard, int(self.shard[0] == 1), "sweep", self.attrs)
            record.profile, record.modes = "sweep", [key[3]]
            sweepers = {number: Sweeper(session, key, number, own) for number, own in attrs.items()}
            if (count := block_count(next(iter(sweepers.values())).space)) < self.shard[1]:
                raise UsageError(f"this sweep has {count} block(s), too few for {self.shard[1]} shards")
            blocks = range(self.shard[0] - 1, count, self.shard[1])
            self.checkpoint = self.out / f"sweep-{record.identity}-{self.shard[0]}-of-{self.shard[1]}.json"
            record.identity += _code_digest(record)  # Shards of different code must not add up to a whole.
            code = hashlib.sha256(repr((record.identity, record.backends)).encode()).hexdigest()
            cell = self._resumed(code) or reduce(combined, (each.blank(len(blocks)) for each in sweepers.values()))
            done = dict(zip(sweepers, (sweep.blocks for sweep in cell.sweeps), strict=True))
            tasks = [(number, block) for number in sweepers for block in blocks if block not in done[number]]
            known = [failure.kind for failure in cell.failures]
            jobs = 1 if self.plan.in_process else self.jobs or (1 if session.uses_gpu() else cores())
            if min(jobs, len(tasks)) > 1:
                session.close()
                parts = _in_processes(min(jobs, len(tasks)), tasks, known, self.plan, key, attrs)
            else:
                parts = (sweepers[number].check(block, known) for number, block in tasks)
            try:
                progress(cell)
                with contextlib.closing(parts):
                    for part in parts:
                        cell = combined(cell, part)
                        known[:] = [failure.kind for failure in cell.failures]
                        if not part.sweeps[0].blocks:
                            break
                        write_json(self.checkpoint, Checkpoint(FORMAT, code, cell))
                        progress(cell)
            except KeyboardInterrupt:
                record.interrupted = True
        record.seconds = round(time.perf_counter() - clock, 2)
        results = Results(format=FORMAT, runs=[record], ops={key[1]: op_info(session.specs[key[1]])}, cells=[cell])
        results.gaps = gaps(results, expect_all_shards=False)
        return results

    def forget(self) -> None:
        self.checkpoint.unlink(missing_ok=True)

    def _resumed(self, code: str) -> Cell | None:
        saved = read_json(self.checkpoint, Checkpoint, "a sweep's checkpoint") if self.checkpoint.exists() else None
        if saved and saved.code != code:
            self.notes.append("The code had changed since the last start, so the sweep began again.")
        return saved.cell if saved and saved.code == code else None

    def _target(self, session: Session) -> tuple[Key, dict[int, dict[str, Any]]]:
        """The cell, and the attributes for each kernel of it, by number."""
        (backend,), (op,), (dtype,) = self.plan.backends, self.plan.ops, map(parse_dtype, self.plan.dtypes)
        spec = session.specs.require(op)
        if dtype not in spec.dtypes:
            raise UsageError(f"{op} takes {', '.join(map(str, spec.dtypes))}, and not {dtype}")
        if not is_pointwise(spec, dtype):
            raise UsageError(f"a sweep takes an elementwise op, or an elementwise formula of floats; {op} is neither")
        if (bits := InputSpace(spec, dtype).bits) > MOST_BITS:
            raise UsageError(f"{op} in {dtype} has 2^{bits} inputs, and a sweep takes up to 2^{MOST_BITS}")
        asked = {name: value for name, value in spec.with_defaults(self.attrs).items() if name in self.attrs}
        kernels = session.client(backend).description.kernels
        for mode in self.plan.modes or MODES:
            chosen = {
                number: spec.with_defaults({**kernel.attrs, **asked})
                for number, kernel in enumerate(kernels)
                if claims(kernel, op, dtype.name, mode) and all(kernel.attrs.get(k, v) == v for k, v in asked.items())
            }
            if chosen:
                return (backend, op, dtype.name, mode), chosen
        given = "".join(f", {name}={value}" for name, value in asked.items())
        kind = " ".join([*self.plan.modes, "kernel"])
        raise BackendUnavailable(f"{backend} has no {kind} for {op} in {dtype}{given}")


def _code_digest(record: Run) -> str:
    """Of the versions, and the code that lies beside the kernel's file and the specs."""
    (backend,) = record.backends
    folders = [*map(Path, record.specs), *(Path(file).parent for file in [backend.origin.get("file")] if file)]
    folders += [Path(folder) for folder in [backend.origin.get("folder")] if folder]
    files = sorted(file for folder in folders for file in folder.iterdir() if file.suffix in _CODE and file.is_file())
    digest = hashlib.sha256(repr((record.version, backend.versions)).encode())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:8]


def _in_processes(
    jobs: int, tasks: Sequence[Task], known: list[Any], plan: Plan, key: Key, attrs: Mapping[int, Mapping[str, Any]]
) -> Generator[Cell]:
    """A block is handed out only when a process is free, so that it gets the latest `known`."""
    waiting, running = list(reversed(tasks)), set[Future[Cell]]()
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start, (plan, key, attrs))
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                running.add(pool.submit(_check, *waiting.pop(), list(known)))
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in finished)
    except BrokenProcessPool:
        raise BackendUnavailable("a process of the sweep was killed; the same command resumes it") from None
    finally:
        for child in multiprocessing.active_children() if waiting or running else ():
            child.kill()
        pool.shutdown(cancel_futures=True)


_target: tuple[Plan, Key, Mapping[int, Mapping[str, Any]]]


def _start(*target: Any) -> None:
    global _target
    _target = target
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


@cache
def _session() -> Session:
    session = Session(_target[0])
    atexit.register(session.close)
    return session


@cache
def _sweeper(kernel: int) -> Sweeper:
    _, key, attrs = _target
    return Sweeper(_session(), key, kernel, attrs[kernel])


def _check(kernel: int, block: int, known: list[Any]) -> Cell:
    return _sweeper(kernel).check(block, known)
