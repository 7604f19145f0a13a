"""Finds the results and records in a folder, however it is laid out, and adds a record to it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from ...conformance.results.model import Results, read_results
from ...conformance.results.reproducer import FOLDER
from ...conformance.results.saved import FORMAT, read_json, to_json
from ...spec.errors import UsageError
from ...spec.paths import write_atomically
from ..output import RESULTS
from ..wording import some
from .records import HistoryEntry, RecordFile, check_record, records_of

_OURS = re.compile(rb'"format":\s*\d+,\s*"(runs|history)":')
"""Anywhere in the file, since a bad merge puts its marks first."""
_ARCHIVES = (".zip", ".gz", ".tgz", ".tar", ".xz", ".zst")


@dataclass(frozen=True)
class Found:
    """A record, and where it came from."""

    record: HistoryEntry
    name: str
    """What to call its run. Empty for the results that are being reported, unless they are given a name."""
    results: Path | None = None
    """The file with the whole results, unless only a record was kept."""
    number: int = 0
    """Of its run in that file."""
    is_current: bool = False


@dataclass
class Contents:
    found: list[Found] = field(default_factory=list)
    damaged: list[str] = field(default_factory=list)
    """What is wrong with each file of ours that cannot be read."""
    notes: list[str] = field(default_factory=list)


def read_folder(folder: Path) -> Contents:
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder of earlier results" if folder.exists() else f"there is no {folder}")
    contents, archives = Contents(), []
    for file in _files(folder, contents.damaged):
        name = file.relative_to(folder).as_posix()
        if file.suffix in _ARCHIVES:
            archives.append(name)
        elif file.suffix.lower() == ".json":
            try:
                contents.found += _read(file, _run_name(name))
            except UsageError as error:
                contents.damaged.append(str(error))
    if archives:
        contents.notes.append(
            f"Archives in {folder} are not read, so unpack any that hold results: {some(archives, 3)}."
        )
    return contents


def _files(folder: Path, problems: list[str]) -> Iterator[Path]:
    """Each once, under its own name before that of a link such as `latest`. Hidden folders are left out."""

    def unreadable(error: OSError) -> None:
        problems.append(f"cannot read {error.filename}: {error.strerror}")

    seen: set[str] = set()
    tops = [str(folder)]
    for top in tops:
        for parent, folders, files in os.walk(top, onerror=unreadable):
            if os.path.realpath(parent) in seen:
                folders.clear()
                continue
            seen.add(os.path.realpath(parent))
            skipped = FOLDER if RESULTS in files else ""
            folders[:] = sorted((name for name in folders if name[0] != "." and name != skipped), key=_natural)
            tops += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
            paths = (Path(parent, name) for name in sorted(files, key=_natural) if name[0] != ".")
            yield from sorted(filter(Path.is_file, paths), key=Path.is_symlink)


def _natural(name: str) -> list[int | str]:
    """So that run-9 comes before run-10."""
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def _run_name(file: str) -> str:
    """Without the parts that every run's file has."""
    return "/".join(part for part in file.split("/") if part not in (RESULTS, "opconform-out")).removesuffix(".json")


def _read(file: Path, name: str) -> list[Found]:
    """Nothing, for a file of another kind."""
    try:
        text = file.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    kind = _kind(file, text)
    if kind == "history":
        records = read_json(file, RecordFile, "a record of a run").history
        found = [Found(record, name) for record in records]
    elif kind == "runs":
        records = records_of(_results(file, text))
        found = [Found(record, name, file, number) for number, record in enumerate(records)]
    else:
        return []
    try:
        for record in records:
            check_record(record)
    except ValueError as error:
        raise UsageError(f"{file} is damaged: {error}") from None
    return found


def _kind(file: Path, text: bytes) -> Literal["runs", "history", ""]:
    """The key that marks it as ours. A file that is too damaged to tell counts as results."""
    if marked := _OURS.search(text, 0, 1000):
        return "runs" if marked[1] == b"runs" else "history"
    try:
        keys = msgspec.json.decode(text.removeprefix(b"\xef\xbb\xbf"), type=dict[str, msgspec.Raw]).keys()
    except msgspec.ValidationError:
        return ""
    except (ValueError, RecursionError):
        return "runs" if file.name == RESULTS or not text.strip(b"\0 \r\n") or b'"verdict"' in text else ""
    if keys >= {"format", "runs", "cells"}:  # A tool such as `jq -S` has sorted it.
        return "runs"
    return "history" if keys == {"format", "history"} else ""


def _results(file: Path, text: bytes) -> Results:
    """The usual reader takes twice as long, and is asked only for what this one refuses."""
    try:
        results = msgspec.json.decode(text, type=Results)
    except (ValueError, RecursionError):
        return read_results(file)
    backends = {(number, info.name) for number, run in enumerate(results.runs) for info in run.backends}
    is_sound = results.format == FORMAT and all((cell.run, cell.backend) in backends for cell in results.cells)
    return results if is_sound else read_results(file)


def add_record(folder: Path, name: str, records: Sequence[HistoryEntry]) -> Path:
    """Never in place of another file: a name that is taken gets a number."""
    content = to_json(RecordFile(format=FORMAT, history=list(records))) + b"\n"
    folder.mkdir(parents=True, exist_ok=True)
    number = 0
    while True:
        number += 1
        file = folder / (f"{name}.json" if number == 1 else f"{name}-{number}.json")
        if file.is_file() and file.read_bytes() == content:
            return file
        try:
            file.touch(exist_ok=False)  # Takes the name, even from a job that records at the same moment.
        except FileExistsError:
            continue
        try:
            write_atomically(file, content)
        except OSError:
            file.unlink()
            raise
        return file
