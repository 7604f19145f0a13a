"""Runs a saved case again."""

from collections.abc import Sequence

from ..backends.calls import Call
from ..spec.errors import BackendUnavailable
from .cell import claims
from .judge import INTERMITTENT_TRIES, Judge, Sighting
from .results import Failure, SavedCase
from .saved import load_call
from .session import Session


def replay_calls(judge: Judge, calls: Sequence[Call], intermittent: bool) -> list[Failure] | None:
    """Everything that is wrong with the last call; None if the kernel declines it."""
    for _ in range(INTERMITTENT_TRIES if intermittent else 1):
        observations = judge.observe(calls)
        ran, seen = calls[: len(observations)], observations[-1]
        if seen.status in ("declined", "no_memory"):
            return None
        if misses := judge.verdict(ran[-1], seen).misses:
            return [judge.failure(Sighting(ran, seen, miss), intermittent) for miss in misses]
    return []


def replay(session: Session, saved: SavedCase) -> list[Failure]:
    (backend,), spec = session.plan.backends, session.specs.require(saved.op)
    calls = [load_call(call, spec) for call in saved.failure.calls]
    dtype, client = calls[-1].program.nodes[0].dtype, session.client(backend)
    kernels = client.description.kernels
    numbers = [number for number, kernel in enumerate(kernels) if claims(kernel, saved.op, dtype, saved.mode)]
    if not numbers:
        raise BackendUnavailable(f"{backend} has no {saved.mode} kernel for {saved.op} in {dtype}")
    number = next((n for n in numbers if kernels[n].name == saved.failure.kernel), numbers[0])
    failures = replay_calls(Judge(client, number, spec), calls, saved.failure.intermittent)
    if failures is None:
        raise BackendUnavailable(f"{backend} declined the case")
    return failures
