"""`opconform report`: merges results, and makes reports of them."""

import re
from pathlib import Path

import click
from click.core import ParameterSource

from ..conformance.results.model import read_results
from ..spec.errors import UsageError
from ..spec.severities import Severity
from . import options
from .finishing import finish


def _record_name(_context: click.Context, _parameter: click.Parameter, name: str | None) -> str | None:
    if name is not None and (not re.fullmatch(r"\w[\w.+@ -]{0,99}", name) or name.lower() == "results"):
        raise click.BadParameter(f"{name!r} cannot name a record's file; use a commit, a version or a build's number")
    return name


@click.command()
@click.argument("files", metavar="RESULTS...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--against", metavar="FILE", type=click.Path(path_type=Path), help="Earlier results, or a baseline.")
@click.option(
    "--history",
    "history_folder",
    metavar="DIR",
    type=click.Path(path_type=Path),
    help="Draw scores and serious failures over time, from the earlier results and records in this folder.",
)
@click.option(
    "--record", metavar="NAME", callback=_record_name, help="Add a small record of these results to that folder."
)
@options.fail_on
@options.out
def report(
    files: tuple[Path, ...],
    against: Path | None,
    history_folder: Path | None,
    record: str | None,
    fail_on: Severity,
    out: Path,
) -> int:
    """Merge results and write every report.

    RESULTS are results.json files, or the folders that hold them. A folder with no results.json of its own is
    searched: its newest run is reported, and the others are its history.
    """
    from ..conformance.results.merge import compare_with, merge
    from ..reports.history.history import History
    from ..reports.output import RESULTS, check_output_folder

    if record and not history_folder:
        raise click.UsageError("--record goes with --history DIR")
    earlier = against / RESULTS if against and against.is_dir() else against
    check_output_folder(out, kept=[earlier] if earlier else [])
    history, parts, is_searched = History(), [], False
    for given in files:
        file = given / RESULTS if given.is_dir() else given
        if file.exists() or not given.is_dir():
            parts.append((file, read_results(file)))
        elif given.resolve() == out.resolve():
            raise UsageError(f"there is no {file}; to report on the runs under {given}, choose another --out")
        else:
            parts += history.read_newest(given)
            is_searched = True
    results = merge([part for _, part in parts])
    # Unless it is asked for here or in pyproject.toml, the runs' own stands.
    if click.get_current_context().get_parameter_source("fail_on") != ParameterSource.DEFAULT:
        results.fail_on = fail_on
    if earlier:
        compare_with(results, earlier)

    section, unwritten = None, []
    if history_folder and (history_folder.exists() or not record):
        history.read(history_folder)
    if history_folder or is_searched:
        history.add_current(results, record or "")
        history.check_kept(out)
        section = history.section(is_asked_for=bool(history_folder))
    if history_folder and record:
        try:
            history.record(history_folder, record)
        except OSError as error:
            unwritten.append(f"cannot add a record to {history_folder}: {error.strerror}")
    return finish(results, out, history.notes, unwritten, inputs=[file for file, _ in parts], history=section)
