"""Spreads cells over cores with pytest-xdist, one pytest item per cell.

This module is also the plugin that the xdist workers load.
"""

import contextlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec
import pytest

from ..spec.errors import OpconformError, UsageError
from .plan import Plan
from .results import Cell, Key
from .session import Session

_SESSION = pytest.StashKey[Session]()


class Job(msgspec.Struct):
    plan: Plan
    keys: list[Key]


class CellItem(pytest.Item):
    def __init__(self, *, key: Key, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.key = key

    def runtest(self) -> None:
        try:
            cell = self.config.stash[_SESSION].check(self.key)
        except OpconformError as error:
            self.user_properties.append(("error", str(error)))
        else:
            self.user_properties.append(("cell", msgspec.json.encode(cell)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> bool | None:
    """In a worker, makes the items from the job. No file is collected, so none of the user's can interfere."""
    config: Any = session.config
    if not hasattr(config, "workerinput"):
        return None
    job = msgspec.json.decode(config.workerinput["opconform"], type=Job)
    config.stash[_SESSION] = Session(job.plan)
    config.add_cleanup(config.stash[_SESSION].close)
    session.items = [
        CellItem.from_parent(session, name=str(n), nodeid=str(n), key=key) for n, key in enumerate(job.keys)
    ]
    session.testscollected = len(session.items)
    config.hook.pytest_collection_finish(session=session)
    return True


class _Controller:
    def __init__(self, job: Job, finished: Callable[[Cell], bool]) -> None:
        self.job, self.finished = job, finished
        self.error = ""
        self.stopped = False

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self.scheduler: Any = session.config.pluginmanager.get_plugin("dsession")

    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["opconform"] = msgspec.json.encode(self.job)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        sent: dict[str, Any] = dict(report.user_properties)
        if report.failed:
            backend, op, dtype, mode = self.job.keys[int(report.nodeid)]
            reason = f"the harness itself failed: {report.longreprtext[-2000:]}"
            cell = Cell(backend=backend, op=op, dtype=dtype, mode=mode, verdict="inconclusive", reason=reason)
            self.stopped |= not self.finished(cell)
        elif report.when == "call":
            self.error = sent.get("error", self.error)
            self.stopped |= "cell" not in sent or not self.finished(
                msgspec.json.decode(sent["cell"], type=Cell)
            )
        if self.stopped:
            self.scheduler.shouldstop = "stopped"


@contextlib.contextmanager
def _isolated_pytest() -> Iterator[list[str]]:
    """Arguments and environment under which pytest sees none of the user's configuration or plugins."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    with (
        tempfile.TemporaryDirectory(prefix="opconform-") as folder,
        mock.patch.dict(os.environ, environment | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, clear=True),
    ):
        (settings := Path(folder, "pytest.ini")).write_text("[pytest]\n")
        yield [
            *(
                "-c",
                str(settings),
                "--rootdir",
                folder,
                "--basetemp",
                str(Path(folder, "temp")),
                "--noconftest",
            ),
            *("-p", "xdist.plugin", "-p", __name__, "-p", "no:cacheprovider", "-p", "no:faulthandler"),
            *("--assert=plain", "--capture=no", "--tb=native", "-q", folder),
        ]


def run_on_workers(plan: Plan, keys: Sequence[Key], jobs: int, finished: Callable[[Cell], bool]) -> None:
    """Calls `finished` with each cell until it returns False."""
    controller = _Controller(Job(plan, list(keys)), finished)
    log = io.StringIO()
    with _isolated_pytest() as arguments, contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
        status = pytest.main([*arguments, "-n", str(jobs), "--maxschedchunk=1"], plugins=[controller])
    if controller.error:
        raise UsageError(controller.error)
    if status == pytest.ExitCode.INTERRUPTED and not controller.stopped:
        raise KeyboardInterrupt
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED):
        raise RuntimeError(f"pytest-xdist failed:\n{log.getvalue()}")
