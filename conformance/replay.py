"""Runs a saved case again."""

import contextlib
import os

from msgspec.structs import replace

from ..backends.loading import is_file
from ..spec.errors import BackendUnavailable
from .cell import claims
from .judge import Judge
from .plan import Plan
from .results import Failure, SavedCase
from .saved import load_call
from .session import Session


def replay(plan: Plan, saved: SavedCase, folder: str) -> list[Failure]:
    """If `folder` still exists, the backend is loaded there, since it may find its modules and libraries from it."""
    here = os.getcwd()

    def locate(path: str) -> str:
        return os.path.join(here, path) if path in plan.specs or is_file(path) else path

    plan = replace(plan, python=plan.python and locate(plan.python))
    with contextlib.chdir(folder if os.path.isdir(folder) else here), Session(plan, locate) as session:
        return _replay(session, saved)


def _replay(session: Session, saved: SavedCase) -> list[Failure]:
    (backend,), spec = session.plan.backends, session.specs.require(saved.op)
    dtype, client = saved.failure.calls[-1].dtype, session.client(backend)
    kernels = client.description.kernels
    numbers = [number for number, kernel in enumerate(kernels) if claims(kernel, saved.op, dtype, saved.mode)]
    if not numbers:
        raise BackendUnavailable(f"{backend} has no {saved.mode} kernel for {saved.op} in {dtype}")
    number = next((n for n in numbers if kernels[n].name == saved.failure.kernel), numbers[0])
    judge = Judge(client, number, spec)
    calls = [load_call(call, spec, judge.freedoms) for call in saved.failure.calls]
    if (sightings := judge.replay(calls, saved.failure.intermittent)) is None:
        raise BackendUnavailable(f"{backend} declined the case")
    if not sightings and saved.failure.unconfirmed:
        raise BackendUnavailable("this case never failed on its own, so its pass proves nothing: run the cell again")
    return [judge.failure(sighting, saved.failure.intermittent) for sighting in sightings]
