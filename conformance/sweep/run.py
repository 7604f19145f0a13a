"""A whole sweep: what to sweep, the processes that share it, and the file from which it resumes."""

import atexit
import contextlib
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

from ...backends.worker.client import changed_during_the_run
from ...backends.worker.machine import cores
from ...backends.worker.provenance import GENERATED, INSTALLED, add_code, digest_of
from ...oracle.comparison import Kind
from ...spec.dtypes import parse_dtype
from ...spec.errors import BackendUnavailable, UsageError
from ...spec.program import MODES
from ..generation.space import InputSpace
from ..plan import Plan
from ..results.gaps import note_gaps
from ..results.model import BackendInfo, Cell, Key, Results, Run
from ..results.saved import FORMAT, read_json, write_json
from ..results.sweeps import combined
from ..running.cell import claims
from ..running.run import op_info, run_record
from ..running.session import Session
from .blocks import Sweeper, block_count

MOST_BITS = 32

Task = tuple[int, int]
"""A kernel's number, and a block's."""
Part = tuple[Cell, dict[str, str]]
"""What a block came to, and the code that its worker has loaded."""
Known = list[tuple[str, Kind]]
"""The kinds of failure found so far, each with its kernel."""
Progress = Callable[[Cell], None]


class Checkpoint(Struct):
    format: int
    cell: Cell
    run: Run | None = None
    """It says what was swept. Blocks that other code passed prove nothing."""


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
            record = run_record(
                self.plan, session.cell_list(), self.shard, int(self.shard[0] == 1), "sweep", self.attrs
            )
            record.profile, record.modes = "sweep", [key[3]]
            sweepers = {number: Sweeper(session, key, number, own) for number, own in attrs.items()}
            if (count := block_count(next(iter(sweepers.values())).space)) < self.shard[1]:
                raise UsageError(f"this sweep has {count} block(s), too few for {self.shard[1]} shards")
            blocks = range(self.shard[0] - 1, count, self.shard[1])
            self.checkpoint = self.out / f"sweep-{record.identity}-{self.shard[0]}-of-{self.shard[1]}.json"
            cell = self._resumed(record) or reduce(combined, (each.blank(len(blocks)) for each in sweepers.values()))
            done = dict(zip(sweepers, (sweep.blocks for sweep in cell.sweeps), strict=True))
            tasks = [(number, block) for number in sweepers for block in blocks if block not in done[number]]
            known = [(failure.kernel, failure.ranked_kind) for failure in cell.failures]
            jobs = 1 if self.plan.in_process else self.jobs or (1 if session.uses_gpu() else cores())
            if min(jobs, len(tasks)) > 1:
                session.close()
                parts = _in_processes(min(jobs, len(tasks)), tasks, known, self.plan, key, attrs)
            else:
                parts = ((sweepers[number].check(block, known), session.code(key[0])) for number, block in tasks)
            try:
                progress(cell)
                with contextlib.closing(parts):
                    for part, loaded in parts:
                        if changed := add_code(record.backends[0].code, loaded):
                            self.forget()
                            raise BackendUnavailable(changed_during_the_run(changed))
                        cell = combined(cell, part)
                        known[:] = [(failure.kernel, failure.ranked_kind) for failure in cell.failures]
                        if not part.sweeps[0].blocks:
                            break
                        self._save(Checkpoint(FORMAT, cell, record))
                        progress(cell)
            except KeyboardInterrupt:
                record.interrupted = True
        record.seconds = round(time.perf_counter() - clock, 2)
        ops = {key[1]: op_info(session.specs[key[1]])}
        results = Results(format=FORMAT, runs=[record], ops=ops, cells=[cell], fail_on=self.plan.fail_on)
        note_gaps(results, expect_all_shards=False)
        return results

    def forget(self) -> None:
        self.checkpoint.unlink(missing_ok=True)

    def _save(self, checkpoint: Checkpoint) -> None:
        try:
            write_json(self.checkpoint, checkpoint)
        except OSError as error:
            note = f"The sweep could not save its state in {self.checkpoint}: {error.strerror}."
            if note not in self.notes:
                self.notes.append(note)

    def _resumed(self, record: Run) -> Cell | None:
        """The earlier start's code becomes the record's too."""
        if not self.checkpoint.exists():
            return None
        saved, (now,) = read_json(self.checkpoint, Checkpoint, "a sweep's checkpoint"), record.backends
        if not saved.run or saved.run.differences(record) or not _is_same_code(saved.run.backends[0], now):
            self.notes.append("The code had changed since the last start, so the sweep began again.")
            return None
        add_code(now.code, saved.run.backends[0].code)
        return saved.cell

    def _target(self, session: Session) -> tuple[Key, dict[int, dict[str, Any]]]:
        """The cell, and the attributes for each kernel of it, by number."""
        (backend,), (op,), (dtype,) = self.plan.backends, self.plan.ops, map(parse_dtype, self.plan.dtypes)
        spec = session.specs.require(op)
        if dtype not in spec.dtypes:
            raise UsageError(f"{op} takes {', '.join(map(str, spec.dtypes))}, and not {dtype}")
        if not spec.is_pointwise(dtype):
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


def _is_same_code(earlier: BackendInfo, now: BackendInfo) -> bool:
    """A file that only a call loads is not loaded yet, so it is read from the disk."""
    has_more = any(digest != GENERATED and name not in earlier.code for name, digest in now.code.items())
    if has_more or (earlier.versions, earlier.settings) != (now.versions, now.settings):
        return False
    root = now.origin.get("root", "")
    files = {Path(root, name): digest for name, digest in earlier.code.items() if not name.startswith(INSTALLED)}
    return all(file.is_file() and digest_of(file) == digest for file, digest in files.items() if digest != GENERATED)


def _in_processes(
    jobs: int, tasks: Sequence[Task], known: Known, plan: Plan, key: Key, attrs: Mapping[int, Mapping[str, Any]]
) -> Generator[Part]:
    """A block is handed out only when a process is free, so that it gets the latest `known`."""
    waiting, running = list(reversed(tasks)), set[Future[Part]]()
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
        if waiting or running:
            for child in multiprocessing.active_children():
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


def _check(kernel: int, block: int, known: Known) -> Part:
    return _sweeper(kernel).check(block, known), _session().code(_target[1][0])
