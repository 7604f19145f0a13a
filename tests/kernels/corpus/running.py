"""Runs the harness on one entry of the corpus, in this process, up to its first failure."""

import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

from opconform.backends.worker.client import Client
from opconform.conformance.generation.cache import CaseCache
from opconform.conformance.plan import Plan
from opconform.conformance.running.cell import check_cell
from opconform.conformance.shrinking.investigate import Investigator
from opconform.spec.loading.registry import load_specs

from .registry import forget

BACKENDS = Path(__file__).parents[1]
SPECS = load_specs([Path(__file__).with_name("ops")])
_FILES = {
    "faults": "faulty.py",
    "correct": "unusual.py",
    "fused": "fused.py",
    "fused_frameworks": "fused_frameworks.py",
}


class Outcome(NamedTuple):
    verdict: str
    misses: dict
    """A message for each check that failed."""
    seconds: float
    """Of CPU time."""
    noise: float | None


@cache
def _client(file, compiler):
    settings = {"compiler": compiler} if compiler else {}
    client = Client(str(BACKENDS / file), SPECS.signatures(), settings=settings, timeout=20, in_process=True)
    return client, client.description


def _client_for(entry):
    """One whose only kernel for the op is the entry."""
    if entry.is_compiler:
        _client.cache_clear()  # Its compiled programs may hold state.
        return _client("compilers.py", entry.name)[0]
    client, whole = _client(_FILES.get(entry.folder, "unseen.py"), "")
    client.description = replace(
        whole, kernels=[x if x.name == entry.name else replace(x, op="") for x in whole.kernels]
    )
    return client


def check(entry, dtype, profile, seed=0):
    """The cell of a real run, except that nothing is shrunk."""
    forget()
    client, specs, misses = _client_for(entry), SPECS, {}
    key = entry.name, entry.op, dtype, entry.declared.get("mode", specs.plain_mode(entry.op))

    def note(_, first_failures):
        misses.update(
            {first.observed.miss.kind.check: first.observed.miss.message for first in reversed(first_failures)}
        )
        return []

    with mock.patch.object(Investigator, "failures", note):
        started = time.process_time()
        cell = check_cell(client, specs[entry.op], key, CaseCache(Plan(profile=profile, seed=seed, exit_first=True)))
        return Outcome("fail" if misses else cell.verdict, misses, time.process_time() - started, cell.noise)
