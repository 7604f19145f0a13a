"""A backend as one pytest test per cell, for a user's own suite."""

import atexit
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from ...spec.errors import OpconformError
from ...spec.severities import SEVERITIES
from ..generation.profiles import PROFILES
from ..plan import Plan, backend_name
from ..results.baseline import read_baseline
from ..results.changes import absent, cell_changes, missing_changes
from ..results.model import Cell, Change, Key
from ..results.status import blocks, counts_against, is_inconclusive
from ..results.wording import failures_in_full, heading, next_step, printable
from .session import Session

StrPath = str | PathLike[str]


def make_tests(
    here: Path,
    backend: StrPath,
    specs: Iterable[StrPath],
    baseline: StrPath | None,
    settings: Mapping[str, Any],
    **plan: Any,
) -> Callable[..., None]:
    def beside_tests(path: StrPath) -> str:
        return str(here / path) if (here / path).exists() and str(path) else str(path)

    if plan["profile"] not in PROFILES:
        raise pytest.UsageError(f"profile must be one of {', '.join(PROFILES)}")
    if plan["fail_on"] not in SEVERITIES:
        raise pytest.UsageError(f"fail_on must be one of {', '.join(SEVERITIES)}")
    name = backend_name(beside_tests(backend) if str(backend).endswith(".py") else str(backend))
    given = {key: str(value) for key, value in settings.items()}
    session = Session(Plan(backends=(name,), specs=tuple(map(beside_tests, specs)), settings=given, **plan))
    atexit.register(session.close)
    try:
        entries = read_baseline(Path(beside_tests(baseline)), [name]) if baseline else {}
        cell_list = session.cell_list()
        session.client(name)
    except OpconformError as error:
        pytest.fail(f"opconform: {name}: {error}", pytrace=False)
    if baseline and not any(key[0] == name for key in entries):
        pytest.fail(f"opconform: {baseline} has no entries for {name}, so it would gate nothing", pytrace=False)
    gone = absent(entries, session.plan, cell_list.backends, cell_list.keys)
    if not cell_list.claimed and not gone:
        pytest.fail(f"opconform: {name} has no kernel for the chosen ops and dtypes", pytrace=False)
    named = [
        op for op in session.plan.ops if op.isidentifier() and all(key[1] != op for key in (*cell_list.claimed, *gone))
    ]
    if named:
        pytest.fail(f"opconform: {name} has no kernel for {', '.join(named)} in the chosen dtypes", pytrace=False)
    keys = [key for key in cell_list.keys if key in cell_list.claimed or key in entries] + gone

    @cache
    def checked(key: Key) -> Cell:
        return session.check(key, entries.get(key))

    def is_all_declined(op: str) -> bool:
        """Of an op that is named in full, or else of the whole backend."""
        own = [key for key in cell_list.claimed if key[1] == op or op not in session.plan.ops]
        return all(checked(key).verdict == "unsupported" for key in own)

    @pytest.mark.parametrize("cell", [_parameter(key) for key in keys])
    def test_cell(cell: Key) -> None:
        if cell in gone:
            _fail_on(missing_changes(entries, [cell]), [])
        entry = entries.get(cell)
        found = checked(cell)
        new, fail_on = [failure for failure in found.failures if not failure.known], session.plan.fail_on
        lines = [line for _, own in failures_in_full(new) for line in own] if counts_against(found, fail_on) else []
        changes = [x for x in cell_changes(found, entry) if blocks(x, fail_on) and (x.kind != "broken" or not lines)]
        if is_inconclusive(found) or found.verdict == "unavailable":
            why = f"inconclusive: {found.inconclusive}" if found.inconclusive else f"{found.verdict}: {found.reason}"
            lines += why, f"  next: {next_step(replace(found, failures=[]))}"
        _fail_on(changes, lines)
        if new:
            pytest.xfail(printable("; ".join(map(heading, new))))
        if found.verdict == "known":
            pytest.xfail("; ".join(dict.fromkeys([f.known for f in found.failures] or [found.accepted_because])))
        if found.verdict == "unsupported" and is_all_declined(found.op):
            _fail_on([], [f"nothing was checked, since every cell is declined: {found.reason}"])
        if found.verdict == "unsupported":
            pytest.skip(f"declined: {found.reason}")

    return test_cell


def _parameter(key: Key) -> Any:
    _, op, dtype, mode = key
    return pytest.param(key, id=f"{op}-{dtype}-{mode}", marks=pytest.mark.opconform(op=op, dtype=dtype, mode=mode))


def _fail_on(changes: Iterable[Change], lines: list[str]) -> None:
    lines = [*lines, *(f"{change.kind}: {change.detail}" for change in changes)]
    if lines:
        pytest.fail(printable("\n".join(lines)), pytrace=False)
