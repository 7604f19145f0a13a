"""Records which of the user's files a backend really loads, so that results of different code are never joined."""

import contextlib
import hashlib
import inspect
import os
import re
import shlex
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from ...spec.paths import cache_folder

GENERATED = ""
"""In place of a digest, for a file that the backend wrote itself. Two builds of one source need not be alike."""

INSTALLED = "the package "
"""Before the name of an installed distribution, in place of a file's."""

_BUILD_INPUTS = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".inl", ".S", ".cu", ".cuh", ".ptx", ".cl", ".hip"),
    *(".metal", ".mm", ".pyx", ".pxd", ".rs", ".f90", ".mk", "Makefile", "CMakeLists.txt", "meson.build"),
)
_PROJECT_FILES = ("pyproject.toml", "setup.py", ".git")
_MOST_FOLDERS = 2000
_LIBRARY = re.compile(r"\.(so(\.\d+)*|dylib|dll|pyd)$")
_OF_THE_SYSTEM = ("/usr", "/lib", "/lib64", "/bin", "/etc", "/proc", "/sys", "/dev", "/var/lib", "/nix", "/System")
_OF_AN_INTERPRETER = ("lib", "lib64", "Lib", "DLLs", "Library", "bin", "include", "share", "pyvenv.cfg")
_OUR_FOLDERS = ("spec", "oracle", "backends", "conformance", "reports", "cli")
_MOST_DATA = 1 << 26
"""Bytes that count of a file that is no code, such as a model's weights."""


def is_code(name: str) -> bool:
    return (
        name.endswith((".py", ".yaml", ".yml", *_BUILD_INPUTS))
        or name.startswith(INSTALLED)
        or bool(_LIBRARY.search(name))
    )


def digest_of(file: Path) -> str:
    digest = hashlib.sha256(str(size := file.stat().st_size).encode())
    with file.open("rb") as stream:
        for _ in range(0, size if is_code(file.name) else min(size, _MOST_DATA), 1 << 20):
            digest.update(stream.read(1 << 20))
    return digest.hexdigest()[:16]


def name_from(root: str, file: str | Path) -> str:
    """The same in every copy of a project."""
    try:
        return Path(os.path.relpath(file, root)).as_posix()
    except ValueError:  # On another drive.
        return Path(file).as_posix()


def add_code(known: dict[str, str], more: Mapping[str, str]) -> list[str]:
    """Joins what two workers of one run loaded, and names the code that changed in between.

    A file of data that changed is taken for one that the kernels write, as an autotuner does.
    """
    changed = []
    for name, digest in more.items():
        if known.setdefault(name, digest) != digest:
            if is_code(name) and GENERATED not in (digest, known[name]):
                changed.append(name)
            else:
                known[name] = GENERATED
    return changed


class Provenance:
    """Python's audit events name each module, file and command as it is used. Linux lists the shared libraries."""

    def __init__(self) -> None:
        self._digests: dict[Path, str] = {}
        self._seen: set[str] = set()
        self._started, self._has_run_commands = time.time(), False
        self._is_watching = False
        self._packages: set[str] = set()
        self._searched: set[str] = set()
        self._installed: dict[str, str] = {}
        self._module_count = 0
        self._tops_before = frozenset(_installed_tops(sys.modules))
        self._libraries_before = set(_mapped_libraries())
        sys.addaudithook(self._audit)

    @contextlib.contextmanager
    def watching(self, is_on: bool = True) -> Iterator[None]:
        """With `--in-process`, the harness opens files here too."""
        was_on, self._is_watching = self._is_watching, is_on
        try:
            yield
        finally:
            self._is_watching = was_on

    def digests(self, root: str, module: Any) -> dict[str, str]:
        """By name from `root`. The package of the backend's `module` is the user's wherever it is installed."""
        with self.watching(False):
            top = sys.modules.get(str(getattr(module, "__module__", getattr(module, "__name__", ""))).partition(".")[0])
            own = [*getattr(top, "__path__", ()), *filter(None, [getattr(top, "__file__", None)])]
            if more := set(map(os.path.abspath, own)) - self._packages:
                self._packages |= more
                self._seen.clear()
            if more or len(sys.modules) != self._module_count:
                self._note_modules()
            for library in set(_mapped_libraries()) - self._libraries_before:
                self._note(library)
            if self._has_run_commands and any(_LIBRARY.search(file.name) for file in self._digests):
                self._note_what_a_build_may_read(root)
        return {name_from(root, file): digest for file, digest in sorted(self._digests.items())} | self._installed

    def _note_modules(self) -> None:
        """Those that no event showed, such as compiled extensions, and the installed ones."""
        self._module_count = len(sys.modules)
        for name, loaded in list(sys.modules.items()):
            if name != "__main__" and isinstance(file := inspect.getattr_static(loaded, "__file__", None), str):
                self._note(file)
        self._installed = _installed_digests(frozenset(_installed_tops(sys.modules)) - self._tops_before)

    def _note_what_a_build_may_read(self, root: str) -> None:
        """A compiler opens its files out of sight, so every source in the project counts, the nearest first."""
        project = next(
            (str(x) for x in Path(root).parents if any((x / name).exists() for name in _PROJECT_FILES)), root
        )
        beside = (str(file.parent) for file in self._digests if is_code(file.name))
        waiting = deque(dict.fromkeys([root, *beside, os.getcwd(), project]))
        while waiting and len(self._searched) < _MOST_FOLDERS:
            folder = waiting.popleft()
            if folder in self._searched or not self._is_the_users(os.path.join(folder, "any.c")):
                continue
            self._searched.add(folder)
            for _, folders, files in islice(os.walk(folder), 1):
                waiting += [os.path.join(folder, name) for name in sorted(folders) if not name.startswith(".")]
                for name in files:
                    if name.endswith(_BUILD_INPUTS):
                        self._note(os.path.join(folder, name))

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("exec", "open", "ctypes.dlopen", "subprocess.Popen", "os.system") or not self._is_watching:
            return
        with self.watching(False), contextlib.suppress(OSError, TypeError, ValueError, AttributeError):
            if event == "exec":
                self._note(arguments[0].co_filename)
            elif event in ("open", "ctypes.dlopen"):
                is_written = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
                self._note(os.fsdecode(arguments[0]), bool(is_written))
            else:
                self._has_run_commands = True
                command = arguments[event == "subprocess.Popen"]
                for text in map(os.fsdecode, command if isinstance(command, list | tuple) else [command]):
                    for word in filter(is_code, [text, *shlex.split(text)]):
                        self._note(word)

    def _note(self, name: str, is_written: bool = False) -> None:
        if name in self._seen and not is_written:
            return
        self._seen.add(name)
        with contextlib.suppress(OSError):
            if not self._is_the_users(name := os.path.abspath(name)):
                return
            file = Path(name)
            if is_written:
                self._digests[file] = GENERATED
            elif file not in self._digests and file.is_file():
                is_built = self._has_run_commands and not name.endswith(".py") and file.stat().st_ctime > self._started
                self._digests[file] = GENERATED if is_built else digest_of(file)

    def _is_the_users(self, name: str) -> bool:
        """The nearest known folder decides, since a project may lie under /usr and may hold an environment."""
        if name.endswith(".pyc") or _within(name, "__pycache__"):
            return False
        if _is_under(name, self._packages):
            return True
        caches = filter(None, [str(cache_folder()), os.environ.get("NUMBA_CACHE_DIR")])
        if _within(name, "site-packages", "dist-packages") or _is_under(name, (*_of_python_and_opconform(), *caches)):
            return False
        file, is_library = Path(name), bool(_LIBRARY.search(name))
        project = {os.getcwd(), *map(os.path.abspath, sys.path)}
        for place in (file, *file.parents):
            if str(place) in project:
                return True
            if str(place) in _OF_THE_SYSTEM or (place.name.startswith(".") and not is_library):
                return False
        return is_library or (is_code(file.name) and not file.is_relative_to(tempfile.gettempdir()))


def _within(name: str, *folders: str) -> bool:
    return any(f"{os.sep}{folder}{os.sep}" in name for folder in folders)


def _is_under(name: str, places: Iterable[str]) -> bool:
    """By text, since importing a framework asks this of thousands of files."""
    return any(name == place or name.startswith(place + os.sep) for place in places)


@cache
def _of_python_and_opconform() -> set[str]:
    places = [Path(prefix, name) for prefix in (sys.prefix, sys.base_prefix) for name in _OF_AN_INTERPRETER]
    places += [Path(__file__).parents[2] / name for name in _OUR_FOLDERS]
    return {spelling for place in places for spelling in (os.path.abspath(place), os.path.realpath(place))}


def _mapped_libraries() -> Iterable[str]:
    maps = Path("/proc/self/maps")
    paths = re.findall(rb"(?m)^\S+ r-xp \S+ \S+ \S+ +(/.*)$", maps.read_bytes()) if maps.exists() else []
    return [path for path in map(os.fsdecode, paths) if _LIBRARY.search(path)]


def _installed_tops(modules: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The folder of installed packages that each top-level module comes from, and its first name in there."""
    for name, module in list(modules.items()):
        if name.count(".") < 2 and isinstance(file := inspect.getattr_static(module, "__file__", None), str):
            found = re.match(r"(.*[\\/](?:site|dist)-packages)[\\/]([^\\/]+)", file)
            if found:
                yield found[1], found[2]


@cache
def _installed_digests(tops: frozenset[tuple[str, str]]) -> dict[str, str]:
    """Of the distributions that own them, by the installer's record of each file's hash, since they can be vast."""
    digests = {}
    for folder in {folder for folder, _ in tops}:
        names = b"|".join(re.escape(os.fsencode(top)) for place, top in tops if place == folder)
        for record in Path(folder).glob("*.dist-info/RECORD"):
            listed = b"\n" + record.read_bytes()
            if re.search(rb"\n(?:%b)[/,]" % names, listed):
                # Scripts and the installer's own notes differ with the place of the installation.
                lines = [line for line in re.findall(rb"\n\w[^,\n]*,sha[^,]*", listed) if b".dist-info/" not in line]
                distribution = record.parent.name.partition("-")[0].lower()
                digests[f"{INSTALLED}{distribution}"] = hashlib.sha256(b"".join(sorted(lines))).hexdigest()[:16]
    return digests
