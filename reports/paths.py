"""Takes the absolute paths out of results, before any report is made of them.

Reports get published, and a path tells of its machine and its user. Paths arrive in free text, such as a
traceback or a compiler's error, so every text is searched, whichever field holds it.
"""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from ..conformance.results.model import Results, Run

_DATA = ("calls", "expected", "failing", "coverage", "by_size", "accuracy")
"""Fields that hold numbers, packed bytes and programs. A reproducer needs them to the letter."""
_PARENTS = 2
"""How far above the project a file is still named from it. From further up, that would spell out most of its path."""

_NAME = r"[^\s/\\'\"`:;,|<>()\[\]{}*]+"
_START = r"(?:(?<![\w./\\~…)\]}*+-])|(?<=(?<!\w)-[A-Za-z])|(?<=-isystem)|(?<=\\[nt])|(?<=[\[\d][mK]))"
"""Where no other word goes on, but also after a compiler's -I, an escaped newline or a terminal's colour."""
_ROOT = r"(?:file://)?(?:/|/?[A-Za-z]:[\\/]+|\\{2,4}(?=[\w.-]+\\+\w)|(?:\.\.[\\/]+){3,})"
_BARE = rf"(?:{_NAME}(?:(?:/+|\\+){_NAME})+|{_NAME}\.[A-Za-z]\w*|(?:tmp|root|home|opt|usr)\b)"
"""One name alone could be a divisor, as in `x /y`."""
_WITH_SPACES = rf"(?<=['\"]){_ROOT}(?![\s/])(?:(?! [/-])[^'\"\n:;,=])+(?=['\"])|(?<=^  ){_ROOT}[^\n:]+(?=:\d+: )"
"""As a frame of a traceback, or in quotes that hold no command line, a path has a clear end."""
_HOME = re.compile(r"(?:[A-Za-z]:)?/(?:root|(?:home|Users)/[^/]+)")


class PathShortener:
    """Names a file from its project's folder, or from its package, or else by its last name alone."""

    def __init__(self, runs: Iterable[Run]) -> None:
        recorded = [info.origin["folder"] for run in runs for info in run.backends if "folder" in info.origin]
        folders = sorted(dict.fromkeys(recorded or [os.getcwd()]), key=len, reverse=True)
        self._projects = [_plain(folder) for folder in folders if _is_below_root(folder)]
        known = [*folders, *map(os.path.dirname, folders)]
        with contextlib.suppress(RuntimeError):
            known.append(str(Path.home()))
        # A folder that is known may have any character in its name.
        inside = "".join(rf"{re.escape(x)}(?![\w-]|\.\w)(?:[\\/]+{_NAME})*|" for x in known if _is_below_root(x))
        self._pattern = re.compile(rf"{_WITH_SPACES}|{_START}(?:{inside}{_ROOT}{_BARE})", re.MULTILINE)
        self._names: dict[str, str] = {}

    def text(self, text: str) -> str:
        if "/" not in text and "\\" not in text:
            return text
        return self._pattern.sub(lambda found: self._short(found[0]), text)

    def name(self, name: str) -> str:
        """For a backend or a spec, which is a whole path or none. Two files never get one name."""
        if not re.match(_ROOT, name):
            return name
        if name not in self._names:
            short, taken = self._short(name), set(self._names.values())
            if short.startswith("…") and short in taken:
                short = f"…{len(taken) + 1}{short[1:]}"
            self._names[name] = short
        return self._names[name]

    def within(self, value: Any) -> Any:
        """A copy of nested structs, lists and dicts, with each text shortened."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, list):
            return [self.within(each) for each in value]
        if isinstance(value, dict):
            return {self.within(key): self.within(each) for key, each in value.items()}
        if isinstance(value, Struct):
            fields = ((name, getattr(value, name)) for name in value.__struct_fields__ if name not in _DATA)
            return replace(value, **{name: self._field(name, each) for name, each in fields if each})
        return value

    def _field(self, field: str, value: Any) -> Any:
        if field in ("backend", "name", "file", "python") and isinstance(value, str):
            return self.text(self.name(value))
        if field in ("specs", "uncompared") and isinstance(value, list):
            return [self.name(each) for each in value]
        if field == "origin":
            return {key: "." if key == "folder" else self.name(each) for key, each in value.items()}
        return self.within(value)

    def _short(self, spelled: str) -> str:
        path = _plain(spelled)
        if installed := re.search(r".*/((?:site|dist)-packages/.*)", path):
            return installed[1]
        for project in self._projects:
            if f"{path}/".startswith(f"{project}/"):
                return path[len(project) + 1 :] or "."
        if _HOME.fullmatch(path):
            return "~"
        for project in self._projects:
            for steps in range(1, _PARENTS + 1):
                above = project.rsplit("/", steps)[0]
                if above.count("/") > 1 and f"{path}/".startswith(f"{above}/"):
                    return "/".join([".."] * steps) + path[len(above) :]
        return f"…/{posixpath.basename(path)}"


def _plain(path: str) -> str:
    """With single forward slashes, since results may come from another system."""
    return re.sub(r"[\\/]+", "/", path.removeprefix("file://")).rstrip("/")


def _is_below_root(folder: str) -> bool:
    return "/" in _plain(folder)


def without_paths(results: Results) -> Results:
    """A copy to make reports of. Its reproducers look for the project in the current folder."""
    public: Results = PathShortener(results.runs).within(results)
    # Two projects can each have a kernels.py, and only their folders told them apart.
    origins: list[dict[str, str]] = []
    for run, public_run in zip(results.runs, public.runs, strict=True):
        for info, public_info in zip(run.backends, public_run.backends, strict=True):
            if info.origin not in origins:
                origins.append(info.origin)
            public_info.origin = public_info.origin | {"place": str(origins.index(info.origin))}
    return public
