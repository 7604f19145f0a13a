"""Runs a saved case again."""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from ...backends.importing import project_folder
from ...backends.loading import is_file
from ...spec.errors import BackendUnavailable
from ..checking.judge import Judge
from ..generation.calling import EvaluatedCall
from ..large.judging import LargeJudge
from ..plan import Plan
from ..results.model import Failure, SavedCase
from ..results.saved import load_call
from .cell import claims
from .session import Session


def replay(plan: Plan, saved: SavedCase, file: Path, is_other_backend: bool) -> list[Failure]:
    """The backend that failed is loaded from its project's folder, where it may find its modules and libraries."""
    here = os.getcwd()
    project = project_folder(saved.folder, saved.backend, file) if saved.folder else here
    folder = here if is_other_backend else project

    def locate(path: str) -> str:
        if path in saved.specs and saved.folder and Path(path).is_relative_to(saved.folder):
            return str(project / Path(path).relative_to(saved.folder))
        return os.path.join(here, path) if path in plan.specs else path

    if plan.python and is_file(plan.python):
        plan = replace(plan, python=os.path.abspath(plan.python))
    with contextlib.chdir(folder), Session(plan, locate) as session:
        return _replay(session, saved)


def _replay(session: Session, saved: SavedCase) -> list[Failure]:
    (backend,) = session.plan.backends
    dtype, client = saved.failure.calls[-1].dtype, session.client(backend)
    spec = session.specs.require(saved.op)
    kernels = client.description.kernels
    numbers = [number for number, kernel in enumerate(kernels) if claims(kernel, saved.op, dtype, saved.mode)]
    if not numbers:
        raise BackendUnavailable(f"{backend} has no {saved.mode} kernel for {saved.op} in {dtype}")
    number = next((n for n in numbers if kernels[n].name == saved.failure.kernel), numbers[0])
    judge = LargeJudge(Judge(client, number, spec))
    judge.limit = saved.failure.expected.seconds if saved.failure.calls[-1].stretch else None
    calls = [load_call(call, spec, judge.relaxations) for call in saved.failure.calls]
    if any(isinstance(call, EvaluatedCall) and call.is_left_out for call in calls):
        raise BackendUnavailable(f"{judge.kernel.name} declares finite_inputs, which leaves this case out")
    if (observed_failures := judge.replay(calls, saved.failure.intermittent)) is None:
        raise BackendUnavailable(f"{backend} declined the case, or has no memory for it")
    if not observed_failures and saved.failure.unconfirmed:
        raise BackendUnavailable("this case never failed on its own, so its pass proves nothing: run the cell again")
    return [judge.failure(observed, saved.failure.intermittent) for observed in observed_failures]
