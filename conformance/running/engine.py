"""Spreads cells over cores and hosts with pytest-xdist, one pytest item per cell.

This module is also the plugin that the xdist workers load.
"""

import contextlib
import gc
import io
import os
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec
import pytest

from ...spec.errors import BackendUnavailable, OpconformError, UsageError
from ..plan import YOUNG_OBJECTS, Plan
from ..results.baseline import Entry
from ..results.model import Cell, Key
from ..results.saved import from_json, to_json
from .interrupts import repeat_lost_interrupts
from .session import CellList, Session, unchecked_cell
from .shipping import FileBundle, mirrored, unpacked

Task = tuple[Key, Entry | None]
"""A cell, and what the baseline has of it."""
Finished = Callable[[Cell, Mapping[str, str]], bool]
"""Gets a cell and the code that its worker has loaded, and says whether to go on."""

# Under these, pytest sees none of the user's configuration or plugins.
_ISOLATED = (
    *(f"--config-file={os.devnull}", "--rootdir=.", "--noconftest", "--disable-plugin-autoload"),
    *("-pxdist.plugin", f"-p{__name__}", "-pno:cacheprovider", "-pno:faulthandler", "-pno:unraisableexception"),
    *("--assert=plain", "--capture=no", "--tb=native", "--quiet", "--dist=loadscope"),
)


class Job(msgspec.Struct):
    plan: Plan
    tasks: list[Task] | None
    """None asks for a cell list."""
    bundle: FileBundle | None
    version: str


class _Worker:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.cleanup = contextlib.ExitStack()
        self.session: Session | None = None
        self.root: Path | None = None

    def _start(self) -> Session:
        if self.job.version != (installed := version("opconform")):
            raise UsageError(f"a worker has opconform {installed}, but this is {self.job.version}")
        root = self.root = self.job.bundle and self.cleanup.enter_context(unpacked(self.job.bundle))

        def locate(path: str) -> str:
            return str(root / mirrored(path)) if root and os.path.isabs(path) else path

        return self.cleanup.enter_context(Session(self.job.plan, locate))

    def answer(self, task: Task | None) -> bytes:
        session = self.session = self.session or self._start()
        answer = to_json((session.check(*task), session.code(task[0][0])) if task else session.cell_list())
        # Messages and reproducers should name the sender's files, not the copies.
        return answer.replace(to_json(str(self.root))[1:-1], b"") if self.root else answer


class _Item(pytest.Item):
    def __init__(self, *, worker: _Worker, task: Task | None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.worker, self.task = worker, task

    def runtest(self) -> None:
        try:
            self.user_properties.append(("answer", self.worker.answer(self.task)))
        except OpconformError as error:
            self.user_properties.append(("error", to_json(str(error).replace(str(self.worker.root or "\0"), ""))))


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> bool | None:
    """In a worker, makes the items from the job. No file is collected, so none of the user's can interfere."""
    config: Any = session.config
    if not hasattr(config, "workerinput"):
        return None
    gc.set_threshold(YOUNG_OBJECTS)
    repeat_lost_interrupts()
    worker = _Worker(from_json(config.workerinput["opconform"], Job))
    config.add_cleanup(worker.cleanup.close)
    session.items = [
        # xdist gives items of one scope, the part before "::", to one worker, which can then share their cases.
        _Item.from_parent(
            session, name=str(number), nodeid=f"{task and task[0][1:3]}::{number}", worker=worker, task=task
        )
        for number, task in enumerate(worker.job.tasks or [None])
    ]
    session.testscollected = len(session.items)
    config.hook.pytest_collection_finish(session=session)
    return True


class _Controller:
    def __init__(self, job: Job, answered: Callable[[bytes], bool]) -> None:
        self.job, self.answered = job, answered
        self.error: OpconformError | None = None
        self.stopped = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.scheduler: Any = session.config.pluginmanager.get_plugin("dsession")

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["opconform"] = to_json(self.job)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        sent: dict[str, Any] = dict(report.user_properties)
        if report.failed:
            reason = f"the harness itself failed: {report.longreprtext[-2000:]}"
            if self.job.tasks:
                cell = unchecked_cell(self.job.tasks[int(report.nodeid.rpartition("::")[2])][0], reason)
                cell.reason = reason
                self.answered(to_json((cell, {})))
            else:
                self.error = BackendUnavailable(reason)
        elif "error" in sent:
            self.error, self.stopped = UsageError(from_json(sent["error"], str)), True
        elif report.when == "call" and not self.answered(sent["answer"]):
            self.stopped = True
        if self.stopped:
            self.scheduler.shouldstop = "stopped"


class Workers:
    """`gateways` are execnet's specifications, such as `4*popen` or `ssh=host//python=venv/bin/python`."""

    def __init__(self, plan: Plan, gateways: Sequence[str], bundle: FileBundle | None = None) -> None:
        self.plan, self.gateways, self.bundle = plan, gateways, bundle

    def cell_list(self) -> CellList:
        """Asks the first worker, since this machine may lack what the backends need."""
        answers: list[bytes] = []
        count, _, rest = self.gateways[0].partition("*")

        def keep(answer: bytes) -> bool:
            answers.append(answer)
            return True

        self._run(None, [rest if count.isdigit() else self.gateways[0]], keep)
        return from_json(answers[0], CellList)

    def check(self, tasks: list[Task], finished: Finished) -> None:
        """Calls `finished` with each cell until it returns False."""
        self._run(tasks, self.gateways, lambda answer: finished(*from_json(answer, tuple[Cell, dict[str, str]])))

    def _run(self, tasks: list[Task] | None, gateways: Sequence[str], answered: Callable[[bytes], bool]) -> None:
        controller = _Controller(Job(self.plan, tasks, self.bundle, version("opconform")), answered)
        environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
        log, arguments = io.StringIO(), [f"--tx={gateway}" for gateway in gateways]
        if self.plan.deadline:  # Otherwise the largest groups go first.
            arguments.append("--no-loadscope-reorder")
        with (
            mock.patch.dict(os.environ, environment, clear=True),
            contextlib.redirect_stdout(log),
            contextlib.redirect_stderr(log),
        ):
            status = pytest.main([*_ISOLATED, *arguments], plugins=[controller])
        if controller.error:
            raise controller.error
        if status == pytest.ExitCode.INTERRUPTED and not controller.stopped:
            raise KeyboardInterrupt
        if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED):
            lines = [line.removeprefix("INTERNALERROR> ") for line in log.getvalue().splitlines()]
            cause = next((line for line in reversed(lines) if "Error" in line or "NotFound" in line), "no reason given")
            raise BackendUnavailable(f"cannot run workers on {', '.join(gateways)}: {cause}")
