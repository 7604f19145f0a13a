"""Runs on successive days, built by hand for the tests of the history."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace
from opconform.conformance.results.saved import write_json
from report_samples import cell, failure, results


def broken(op="add", check="value", severity="serious", **fields):
    found = failure(kernel=op, check=check, band="gross", severity=severity, right="2.0")
    return cell("crash" if check == "crash" else "fail", op, failures=[found], **fields)


def on_day(day, *cells, code=None, error="", **run):
    """The code is new each day, unless it is given."""
    made = results(list(cells))
    started = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(days=day)).isoformat()
    made.runs[0] = replace(made.runs[0], started=started, **run)
    for info in made.runs[0].backends:
        info.code, info.error = {"kernels.py": code or f"day {int(day)}"}, error
    return made


def shard(day, number, *cells, **fields):
    return on_day(day, *cells, shards=[number], shard_count=2, **fields)


def save(folder, files):
    for name, made in files.items():
        write_json(folder / name, made)
