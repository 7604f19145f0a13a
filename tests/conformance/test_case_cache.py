"""What is kept of one cell for the next fits the machine, and changes no result."""

import tracemalloc

import numpy as np
import pytest
from opconform.backends.worker.client import Client
from opconform.conformance.generation import cache
from opconform.conformance.plan import Plan
from opconform.conformance.running.cell import check_cell
from opconform.spec.loading.registry import builtin_specs

OP = "relu_backward"
OF_ARRAYS = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)


def two_cells(room):
    """What each found, how often cases were made, and the bytes of arrays that were left held."""
    specs = builtin_specs()
    client = Client("numpy", specs.signatures(), settings={}, timeout=20, in_process=True)
    with pytest.MonkeyPatch.context() as patch:
        made, cases = [], cache.cases
        patch.setattr(cache, "cases", lambda *given: made.append(1) or cases(*given))
        patch.setattr(cache, "spare_memory", lambda: np.inf)
        patch.setattr(cache, "_MOST_BYTES", room)
        kept = cache.CaseCache(Plan(profile="quick", seed=0))
        tracemalloc.start()
        try:
            cells = [check_cell(client, specs[OP], ("numpy", OP, "float32", mode), kept) for mode in ("eager", "graph")]
            held = sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces([OF_ARRAYS]).traces)
        finally:
            tracemalloc.stop()
    return [(x.verdict, x.cases, x.digest, x.decisive, x.accuracy) for x in cells], len(made), held


def test_less_room_costs_only_time():
    found, made, held = two_cells(4e9)
    assert [verdict for verdict, *_ in found] == ["pass", "pass"]
    assert made == 1
    assert held > 40e6
    for room, times_made in ((15e6, 1), (1e6, 2)):
        found_again, made, held = two_cells(room)
        assert (found_again, made) == (found, times_made)
        assert held < 2 * room
