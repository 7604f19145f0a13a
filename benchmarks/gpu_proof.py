"""Proves the `cupy` backend on a GPU: recovery from a fault, the example, a covering sample of cells, the benchmark.

python benchmarks/gpu_proof.py [--minutes 8] [--shards N] [--out DIR] [-- ARGUMENTS OF opconform run]

With --shards, the whole matrix follows. Every cell that passes is kept, until the code, a library or the card changes.
The same command again goes on where it stopped, and then tries again what failed.
Exit status: 0 all passed, 1 something failed, 2 bad usage, 3 the backend cannot run, 4 parts are left.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import gpu_cells
import gpu_record
from gpu_record import RUNS, Outcome, results_in
from msgspec.structs import replace
from opconform.backends.worker.machine import cores
from opconform.cli.main import run as run_command
from opconform.cli.settings import project_defaults
from opconform.conformance.plan import Plan
from opconform.conformance.results.model import BLOCKING, Key
from opconform.conformance.results.saved import write_json
from opconform.conformance.running.session import CellList, Session
from opconform.spec.errors import BackendUnavailable, OpconformError, UsageError

HERE = Path(__file__).parent
OPCONFORM = (sys.executable, "-m", "opconform.cli")
RUN_SECONDS = 450
"""The most that one run gets, so that a killed proof loses little."""
GRACE_SECONDS, REPORT_SECONDS = 20, 15
PARTS_LEFT, INTERRUPTED = 4, 130
FAILURES_NAMED = 10
ACCEPTED = ("pass", "known", "unsupported")


class Command(NamedTuple):
    """A part that passes or fails as a whole."""

    name: str
    words: Callable[[Path], Sequence[Any]]
    """From the run's folder."""
    passed: Callable[[int, Path], bool] = lambda status, _: status == 0

    @property
    def items(self) -> list[str]:
        return [self.name]


class Cells(NamedTuple):
    """A part whose cells pass or fail one by one."""

    name: str
    keys: list[Key]
    arguments: Sequence[str]
    digest: str
    """Of what the arguments ask for. Parts that agree in it share their cells."""

    def item(self, key: Key) -> str:
        return f"{' '.join(key[1:])} @{self.digest}"

    @property
    def items(self) -> list[str]:
        return [*map(self.item, self.keys)]


def attempt(words: Sequence[Any], log: Path, seconds: float) -> int | None:
    """The exit status, or None if the time ran out. `opconform` answers SIGTERM by writing the cells that it has."""
    with log.open("w") as output:
        child = subprocess.Popen([*map(str, words)], stdout=output, stderr=output, start_new_session=True)
    try:
        return child.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        child.terminate()
        try:
            child.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            if sys.platform != "win32":  # There it has ended already.
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def recovered(_: int, folder: Path) -> bool:
    cells = results.cells if (results := results_in(folder)) else []
    return {cell.op: cell.verdict for cell in cells if cell.dtype == "float32"} == {
        "floor": "crash",
        "negative": "pass",
    }


def commands(backend: str, out: Path) -> tuple[list[Command], Command]:
    """Those that come before the sample, and the benchmark."""

    def run(file: Path, *arguments: Any) -> Callable[[Path], Sequence[Any]]:
        return lambda folder: (*OPCONFORM, "run", "-b", file, "--out", folder / "out", *arguments)

    benchmark = sys.executable, HERE / "cuda_kernels.py", "-b", backend, "--json", out / "benchmark.json"
    if backend != "cupy":
        return [], Command("benchmark", lambda _: (*benchmark, "--log2", 16))
    fault = Command("fault", run(HERE / "gpu_fault_kernels.py", "-j", 1, "--profile", "quick"), recovered)
    example = Command("example", run(HERE.parent / "examples/gpu_kernels.py"))
    return [fault, example], Command("benchmark", lambda _: benchmark)


def parsed(arguments: Sequence[str]) -> dict[str, Any]:
    """As `opconform run` reads them."""
    try:
        return run_command.make_context("run", [*arguments], default_map=project_defaults(run_command)).params
    except click.ClickException as error:
        raise UsageError(f"after --: {error.format_message()}") from None


def without_filters(arguments: Sequence[str]) -> list[str]:
    """The proof names each run's cells itself."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("--op", "--dtype", "--mode"):
        parser.add_argument(option)
    parser.add_argument("-b", "--backend", "--out", "--shard", "--reason", dest="refused")
    found, rest = parser.parse_known_args(arguments)
    if found.refused:
        raise UsageError("a proof takes no -b, --out, --shard or --update-baseline after --")
    return rest


def digest_of(arguments: Sequence[str]) -> str:
    asked = parsed(arguments)
    files = [Path(name) for name in (*asked["specs"], asked["baseline"]) if name]
    return gpu_record.digest(files, sorted((name, value) for name, value in asked.items() if name != "jobs"))


class Proof:
    def __init__(self, asked: argparse.Namespace) -> None:
        budget = 60 * asked.minutes
        self.deadline = time.monotonic() + budget - min(GRACE_SECONDS + REPORT_SECONDS, budget / 2)
        self.backend, self.out = asked.backend, asked.out
        self.has_run = self.interrupted = False
        usual = "--invalid", "-j", str(asked.jobs), *without_filters(asked.arguments)
        given = parsed(asked.arguments) | {"backends": (asked.backend,)}
        self.plan = Plan(**{name: value for name, value in given.items() if name in Plan.__struct_fields__})
        with Session(self.plan) as session:
            self.cell_list = session.cell_list()
            families = {key[1]: session.specs[key[1]].family for key in self.cell_list.claimed}
        info, cells = self.cell_list.backends[0], self.cell_list.claimed
        if info.error:
            raise BackendUnavailable(f"{asked.backend}: {info.error}")
        if (lacking := [op for op in self.plan.ops if op.isidentifier() and op not in families]) or not cells:
            raise BackendUnavailable(f"{asked.backend} has no cell for {', '.join(lacking) or 'these arguments'}")
        print(f"{asked.backend}: {', '.join(f'{name} {version}' for name, version in info.versions.items())}")
        self.record = gpu_record.open_record(asked.out, asked.backend, gpu_record.conditions(info.versions))

        def parts(title: str, groups: dict[Any, list[Key]], *arguments: str) -> list[Cells]:
            digest = digest_of(arguments)
            return [Cells(f"{title}-{name}", keys, arguments, digest) for name, keys in groups.items()]

        self.sample = parts("sample", gpu_cells.sample(cells, families), *usual, "--profile", "quick")
        shards = gpu_cells.shards(cells, asked.shards) if asked.shards else []
        self.matrix = parts("shard", dict(enumerate(shards, 1)), *usual)
        first, benchmark = commands(asked.backend, asked.out)
        self.parts = [*first, *self.sample, benchmark, *self.matrix]

    def untried(self, part: Command | Cells) -> list[str]:
        return [item for item in part.items if item not in self.record.outcomes]

    def outcomes(self, *parts: Command | Cells) -> dict[str, Outcome]:
        kept = self.record.outcomes
        return {item: kept[item] for part in parts for item in part.items if item in kept}

    def failed(self, *parts: Command | Cells) -> dict[str, str]:
        """With the run of each."""
        return {item: outcome.run for item, outcome in self.outcomes(*parts).items() if not outcome.passed}

    def work(self) -> None:
        """What failed comes last, the longest ago first, so that no failure can keep the rest from its turn."""
        earlier = self.failed(*self.parts)
        for part in self.parts:
            self._check(part, self.untried(part))
        for part in sorted(self.parts, key=lambda part: min(self.failed(part).values(), default="")):
            again = [item for item, run in self.failed(part).items() if earlier.get(item) == run]
            self._check(part, sorted(again, key=earlier.__getitem__))

    def _check(self, part: Command | Cells, items: list[str]) -> None:
        while items and not self.interrupted and time.monotonic() < self.deadline:
            self.record.runs += 1
            self.record.save(self.out)
            folder, started = self.out / RUNS / f"{self.record.runs:04}-{part.name}", time.monotonic()
            folder.mkdir(parents=True)
            is_command = isinstance(part, Command)
            found = self._run_command(part, folder) if is_command else self._run_cells(part, items, folder)
            for item, passed in found.items():
                self.record.note(item, passed, folder.name)
            self.record.save(self.out)
            items = [item for item in items if item not in found]
            self._tell(part, found, len(items), folder, time.monotonic() - started)

    def _run(self, words: Sequence[Any], folder: Path) -> tuple[int | None, bool]:
        """The exit status, and whether it was stopped though it had all the time that any run gets."""
        seconds = min(RUN_SECONDS, self.deadline - time.monotonic())
        had_all_time, self.has_run = not self.has_run or seconds == RUN_SECONDS, True
        try:
            status = attempt(words, folder / "log.txt", seconds)
        except KeyboardInterrupt:
            self.interrupted = True
            return None, False
        if status is None:
            with (folder / "log.txt").open("a") as log:
                print(f"\nThe proof stopped this run after {seconds:.0f} s.", file=log)
        return status, status is None and had_all_time

    def _run_command(self, part: Command, folder: Path) -> dict[str, bool]:
        status, is_too_long = self._run(part.words(folder), folder)
        if status is None:
            return {part.name: False} if is_too_long else {}
        return {part.name: part.passed(status, folder)}

    def _run_cells(self, part: Cells, items: list[str], folder: Path) -> dict[str, bool]:
        """Whether each cell that ended passed. A run that is too long for any to end is halved for the next time."""
        keys, name = dict(zip(part.items, part.keys, strict=True)), f"{part.name} @{part.digest}"
        left = [keys[item] for item in items[: self.record.most_cells.get(name)]]
        batch = gpu_cells.next_batch(left, self.cell_list.claimed)
        words = *OPCONFORM, "run", "-b", self.backend, "--out", folder / "out", *gpu_cells.naming(batch)
        status, is_too_long = self._run((*words, *part.arguments), folder)
        results = results_in(folder)
        cells = [cell for cell in results.cells if cell.key in batch] if results else []
        if results and any(cell.verdict != "unavailable" for cell in cells):
            blocked = {change.key for change in results.changes if change.kind in BLOCKING}
            return {part.item(cell.key): cell.verdict in ACCEPTED and cell.key not in blocked for cell in cells}
        if status is not None:
            error = UsageError if status == UsageError.exit_status else BackendUnavailable
            raise error(f"{part.name} checked nothing:\n{(folder / 'log.txt').read_text(errors='replace')}")
        if is_too_long and len(batch) == 1:
            return {part.item(batch[0]): False}
        if is_too_long:
            self.record.most_cells[name] = len(batch) // 2
        return {}

    @staticmethod
    def _tell(part: Command | Cells, found: dict[str, bool], left: int, folder: Path, seconds: float) -> None:
        failed = [item for item, passed in found.items() if not passed]
        if not found:
            said = "stopped with nothing finished"
        elif isinstance(part, Command):
            said = "FAILED" if failed else "passed"
        else:
            counts = {"passed": len(found) - len(failed), "FAILED": len(failed), "left": left}
            said = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
        print(f"{part.name}: {said}, {seconds:.0f} s")
        if failed:
            print(f"  {_listed(failed)}: see {folder / 'log.txt'}")
        elif found and part.name == "benchmark":
            print((folder / "log.txt").read_text(errors="replace").rstrip())

    def _report(self, name: str, parts: Sequence[Cells], cell_list: CellList) -> int:
        """Of the latest result of each cell."""
        kept = self.outcomes(*parts)
        runs = {key: kept[part.item(key)].run for part in parts for key in part.keys if part.item(key) in kept}
        gpu_record.remove(self.out / name)
        if not (results := gpu_record.joined(self.out, runs, self.plan, cell_list)):
            return 0
        write_json(file := self.out / RUNS / f"{name}.json", results)
        done = subprocess.run([*OPCONFORM, "report", file, "--out", self.out / name], capture_output=True, text=True)
        report = self.out / name / "report.html"
        print(f"Report: {report}" if report.exists() else done.stderr)
        return done.returncode

    def conclude(self) -> int:
        sampled = [key for part in self.sample for key in part.keys]
        status = self._report("sample", self.sample, replace(self.cell_list, keys=sampled, claimed=sampled))
        if self.matrix:
            status = max(status, self._report("matrix", self.matrix, self.cell_list))
        if unsteady := [item for item, each in self.outcomes(*self.parts).items() if each.passed and each.failed_in]:
            print(f"Passed after failing with the same code, which may be a race: {_listed(unsteady)}")
        if failed := [*self.failed(*self.parts)]:
            print(f"Failed: {_listed(failed)}")
        if left := sum(bool(self.untried(part)) for part in self.parts):
            print(f"{left} of {len(self.parts)} parts are left: run the same command again.")
            return INTERRUPTED if self.interrupted else PARTS_LEFT
        if not failed and not status:
            print(f"All {len(self.parts)} parts passed.{'' if self.matrix else ' --shards 40 adds the whole matrix.'}")
        return 1 if failed else status


def _listed(items: Sequence[str]) -> str:
    more = len(items) - FAILURES_NAMED
    return ", ".join(item.partition(" @")[0] for item in items[:FAILURES_NAMED]) + (
        f" and {more} more" if more > 0 else ""
    )


def options(words: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("-b", "--backend", default="cupy", choices=["cupy", "cuda-host"])
    parser.add_argument("--out", type=Path, default=Path("opconform-out/gpu"), metavar="DIR")
    parser.add_argument("--minutes", type=float, default=8, help="return within this time (default 8; inf for none)")
    parser.add_argument("--shards", type=int, metavar="N", help="check the whole matrix too, in N parts")
    # Most of a cell's time is the oracle's, so several workers can share the GPU.
    parser.add_argument("-j", "--jobs", type=int, default=max(1, min(cores() // 2, 8)))
    parser.add_argument("arguments", nargs="*", help="for `opconform run`, after --")
    asked = parser.parse_args(words)
    if not asked.minutes >= 0 or asked.jobs < 1 or (asked.shards is not None and asked.shards < 1):
        parser.error("--minutes takes 0 or more, and --shards and --jobs take 1 or more")
    return asked


def main(words: Sequence[str] | None = None) -> int:
    try:
        proof = Proof(options(words))
        proof.work()
        return proof.conclude()
    except (OpconformError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return getattr(error, "exit_status", UsageError.exit_status)
    except KeyboardInterrupt:
        return INTERRUPTED


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
