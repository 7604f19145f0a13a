"""The output folder: what goes into it, and what may be replaced there."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ..conformance.results.model import Results
from ..conformance.results.reproducer import FOLDER, begins_with, write_reproducers
from ..conformance.results.saved import write_json
from ..spec.errors import UsageError
from ..spec.paths import write_atomically
from .html.page import render_html
from .junit import render_junit
from .markdown import render_markdown
from .paths import without_paths

RESULTS = "results.json"
_BEGINNINGS = {
    RESULTS: rb'\{\s*"format":\s*\d+,\s*"runs":',
    "report.html": rb"(?s)\s*<!doctype html>.*Content-Security-Policy.*<title>Operator conformance report</title>",
    "junit.xml": rb'<\?xml [^>]*>\s*<testsuites name="opconform"',
    "summary.md": rb"## opconform: ",
}
"""How a file of each name is known for one that opconform wrote."""


class Section(NamedTuple):
    """A finished part of report.html."""

    html: str
    style: str


def check_writable(folder: Path) -> None:
    """Finds out before a long run that its results could not be kept."""
    existing = next(each for each in (folder.absolute(), *folder.absolute().parents) if each.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UsageError(f"cannot write to {folder}: {existing} is not a writable folder")


def check_output_folder(out: Path, kept: Iterable[Path] = ()) -> None:
    """Refuses a folder in which the reports would replace someone else's file, or one that must be `kept`."""
    check_writable(out / FOLDER if (out / FOLDER).exists() else out)
    for file in kept:
        if any(os.path.realpath(out / name) == os.path.realpath(file) for name in _BEGINNINGS):
            raise UsageError(f"the reports in {out} would replace {file}; choose another folder with --out")
    present = (name for name in _BEGINNINGS if os.path.lexists(out / name))
    if others := [name for name in present if not begins_with(out / name, _BEGINNINGS[name])]:
        raise UsageError(
            f"{out} holds {', '.join(others)}, which opconform did not write; choose another folder with --out"
        )


def write_reports(
    results: Results, out: Path, inputs: Iterable[Path] = (), history: Section | None = None
) -> list[str]:
    """The earlier reports go first, so that none is left to pass for this run's if the disk is full.

    Results that are among the `inputs` stay until the new ones, which include them, are whole. Returns notes
    for the user. The three reports hold no absolute path. The results and the reproducers do, since they must find
    their project, specs and interpreter from anywhere.
    """
    out.mkdir(parents=True, exist_ok=True)
    with _locked(out):
        check_output_folder(out)
        read = set(map(os.path.realpath, inputs))
        for file in (out / name for name in _BEGINNINGS):
            if os.path.realpath(file) not in read:
                file.unlink(missing_ok=True)
        write_reproducers(results, out)
        write_json(out / RESULTS, results)
        public = without_paths(results)
        write_atomically(out / "report.html", render_html(public, *history or ()))
        write_atomically(out / "junit.xml", render_junit(public))
        write_atomically(out / "summary.md", summary := render_markdown(public))
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(step_summary, "a", encoding="utf-8") as stream:
                stream.write(f"{summary}\n")
        except OSError as error:
            return [f"The job summary {step_summary} could not be written: {error.strerror}."]
    return []


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """So that the reports of two runs that end together are all of one of them."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # A network's file system may have no locks.
            fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)
