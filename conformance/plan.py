"""What a run is asked to do. A plan is plain data, so that it can be sent to other processes."""

import os
import time
from pathlib import Path

from msgspec import Struct

from ..backends.loading import file_source, is_file
from ..spec.severities import Severity
from ..spec.shapes import AskedShape

DEFAULT_TIMEOUT = 20.0
YOUNG_OBJECTS = 20_000
"""For the garbage collector of our own processes. With Python's 700, it takes 3% of a run."""


class Plan(Struct, kw_only=True, frozen=True):
    backends: tuple[str, ...] = ("numpy",)
    ops: tuple[str, ...] = ()
    """Globs. Like `dtypes` and `modes`, none means all."""
    dtypes: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    specs: tuple[str, ...] = ()
    profile: str = "standard"
    seed: int = 0
    timeout: float = DEFAULT_TIMEOUT
    shapes: tuple[AskedShape, ...] = ()
    settings: dict[str, str] = {}
    python: str | None = None
    in_process: bool = False
    invalid: bool = False
    large: bool = False
    exit_first: bool = False
    fail_on: Severity = "edge"
    """The mildest failure that sets the exit status."""
    past_deaths: bool = False
    """Go on with a cell after any number of crashes and hangs, so that a baseline gets every kind of failure."""
    is_brief: bool = False
    """Shrink only the worst failure of each check and result, since a test's message has room for few."""
    deadline: float | None = None
    """In seconds since the epoch, so that other processes can tell."""

    @property
    def is_late(self) -> bool:
        return self.deadline is not None and time.time() > self.deadline


def backend_name(source: str) -> str:
    """One spelling for each file: from the current folder if it lies inside, with forward slashes."""
    if not is_file(source):
        return source
    path = Path(os.path.abspath(source))
    return file_source(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
