"""Puts stand-ins for a while in place of functions that NumPy's protocols do not reach, such as `np.arange`."""

import linecache
import math
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import numpy as np

MAKERS = (np.zeros, np.ones, np.empty, np.full, np.arange, np.eye, np.tri)
CONVERTERS = (np.asarray, np.asanyarray, np.ascontiguousarray)
TAKE_LISTS = (np.array, np.sum, np.prod, np.mean, np.max, np.min)
"""NumPy does not look into a list of arrays for one that overrides these."""
_LIBRARIES = ("numpy", "scipy", "ml_dtypes")
_ABSENT = object()


@cache
def _is_standard(file: str) -> bool:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return file.startswith("<frozen") or (file.startswith(sysconfig.get_path("stdlib")) and not is_installed)


def is_users(frame: FrameType) -> bool:
    """Whether it runs the reference's own code."""
    module = str(frame.f_globals.get("__name__"))
    is_ours = module.startswith(f"{__package__}.")
    return not (is_ours or module.partition(".")[0] in _LIBRARIES or _is_standard(frame.f_code.co_filename))


def users_line(frames: Iterable[tuple[FrameType, int]]) -> str:
    """The place and text of the first that is the user's, as the end of a message."""
    for frame, number in frames:
        if is_users(frame):
            file = frame.f_code.co_filename
            return f"\n  {file}:{number}: {linecache.getline(file, number, frame.f_globals).strip()}"
    return ""


@contextmanager
def patched(stand_ins: Mapping[Any, Callable[..., Any]]) -> Iterator[None]:
    """In the libraries, and in the globals of each of the user's functions that runs, where `from` imports are."""
    by_identity: dict[int, Any] = {id(original): stand_in for original, stand_in in stand_ins.items()}
    undo: list[tuple[dict[str, Any], str, Any]] = []
    seen: dict[int, Any] = {}

    def patch(names: dict[str, Any]) -> None:
        for name, value in list(names.items()):
            if id(value) in by_identity:
                undo.append((names, name, value))
                names[name] = by_identity[id(value)]

    def on_event(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and id(names := frame.f_globals) not in seen:
            seen[id(names)] = names
            if is_users(frame):
                patch(names)
                if len in stand_ins and "len" not in names:
                    undo.append((names, "len", _ABSENT))
                    names["len"] = stand_ins[len]

    # Compiled code takes what `np.empty` gives it for a real array, so only the user's `np` has the stand-ins.
    users_numpy = ModuleType("numpy")
    vars(users_numpy).update(vars(np))
    patch(vars(users_numpy))
    by_identity[id(np)] = users_numpy
    profiler = sys.getprofile()
    try:
        for module in (np.random, np.lib.stride_tricks, math, sys.modules.get("scipy.special")):
            if module:
                patch(vars(module))
        if profiler is None or callable(profiler):  # One that is written in C could not be put back.
            sys.setprofile(on_event)
        yield
    finally:
        if sys.getprofile() is on_event:
            sys.setprofile(profiler)
        for names, name, value in undo:
            if value is _ABSENT:
                del names[name]
            else:
                names[name] = value
