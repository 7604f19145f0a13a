"""Runs a saved case again."""

from ..spec.errors import BackendUnavailable
from .cell import claims
from .judge import Judge
from .results import Failure, SavedCase
from .saved import load_call
from .session import Session


def replay(session: Session, saved: SavedCase) -> list[Failure]:
    (backend,), spec = session.plan.backends, session.specs.require(saved.op)
    dtype, client = saved.failure.calls[-1].dtype, session.client(backend)
    kernels = client.description.kernels
    numbers = [number for number, kernel in enumerate(kernels) if claims(kernel, saved.op, dtype, saved.mode)]
    if not numbers:
        raise BackendUnavailable(f"{backend} has no {saved.mode} kernel for {saved.op} in {dtype}")
    number = next((n for n in numbers if kernels[n].name == saved.failure.kernel), numbers[0])
    judge = Judge(client, number, spec)
    calls = [load_call(call, spec, judge.freedoms) for call in saved.failure.calls]
    failures = judge.replay(calls, saved.failure.intermittent)
    if failures is None:
        raise BackendUnavailable(f"{backend} declined the case")
    return failures
