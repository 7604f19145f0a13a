"""Runs one cell of one function, in this process, or only declares its kernel."""

from pathlib import Path
from unittest import mock

from opconform.backends.protocol import Kernel, Signature, checked
from opconform.backends.worker.client import Client
from opconform.conformance.generation.cache import CaseCache
from opconform.conformance.plan import Plan
from opconform.conformance.running.cell import check_cell
from opconform.conformance.shrinking.investigate import Investigator
from opconform.spec.loading.registry import load_specs


def declaration(specs, op, **declared):
    return checked(Kernel(op=op, **declared), {op: Signature(**specs.signatures()[op])})


def checked_cell(project, op, dtype, code, profile="quick", seed=0, **declared):
    """`code` defines `kernel`, and the project's ops.yaml may define the op. No failure is shrunk."""
    number = len(list(project.folder.glob("cell*.py")))
    file = project.kernels(f"{code}\nKERNELS = {{'kernel': {{'op': {op!r}, **{declared!r}}}}}", f"cell{number}.py")
    specs = load_specs(Path(project.folder).glob("ops.yaml"))
    client = Client(str(file), specs.signatures(), settings={}, timeout=20, in_process=True)
    key, plan = (str(file), op, dtype, specs.plain_mode(op)), Plan(profile=profile, seed=seed, exit_first=True)
    with mock.patch.object(Investigator, "failures", lambda self, firsts: list(map(self.as_found, firsts))):
        return check_cell(client, specs[op], key, CaseCache(plan))
