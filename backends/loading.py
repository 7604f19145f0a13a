"""From the name after `-b` to a backend object."""

import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from ..spec.errors import BackendUnavailable, UsageError, nearest, unknown
from .plain import PlainBackend
from .protocol import Backend

ENTRY_POINT_GROUP = "opconform.backends"
BUILTIN = {
    "numpy": (".numpy_cpu.backend", "NumpyBackend"),
    "numba": (".numba_cpu.backend", "NumbaBackend"),
    "cupy": (".cuda.backend", "CupyBackend"),
    "cuda-host": (".cuda.backend", "CudaHostBackend"),
    "torch": (".frameworks.torch_backend", "TorchBackend"),
    "jax": (".frameworks.jax_backend", "JaxBackend"),
    "mindspore": (".frameworks.mindspore_backend", "MindSporeBackend"),
}
ARRAY_API = "array-api"
"""Followed by a colon and the name of a module."""


def is_builtin(source: str) -> bool:
    return source in BUILTIN or source.partition(":")[0] == ARRAY_API


def is_file(source: str) -> bool:
    return source.endswith(".py") or "/" in source or os.sep in source


def file_source(path: Path) -> str:
    """With forward slashes, and spelled so that it cannot be taken for a module."""
    name = path.as_posix()
    return name if is_file(name) else f"./{name}"


def load_backend(source: str) -> tuple[Backend, dict[str, str]]:
    """The backend and its origin: a `backend` name that works from anywhere, and a plain one's `file` or `module`."""
    origin: dict[str, str] = {}
    if is_builtin(source):
        found = _builtin(source)
    elif is_file(source):
        found, origin = _import_file(Path(source)), {"file": str(Path(source).resolve())}
    else:
        found = _installed(source)
        origin = {"module": found.__name__, "folder": os.getcwd()} if isinstance(found, ModuleType) else {}
    found = getattr(found, "BACKEND", found)
    if isinstance(found, type):
        found = found()
    anywhere = {"backend": origin.get("file", source)}
    return (found, anywhere) if isinstance(found, Backend) else (PlainBackend(found), anywhere | origin)


def _builtin(name: str) -> Any:
    try:
        if name not in BUILTIN:
            from .frameworks.array_api import ArrayApiBackend

            return ArrayApiBackend(name.partition(":")[2])
        module, attribute = BUILTIN[name]
        return getattr(importlib.import_module(module, __package__), attribute)
    except ModuleNotFoundError as error:
        raise BackendUnavailable(f"the package {error.name} is not installed: pip install {error.name}") from None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        match = nearest(path.name, (sibling.name for sibling in path.parent.glob("*.py")))
        hint = f"; did you mean {path.with_name(match)}?" if match else ""
        raise UsageError(f"there is no file {path}{hint}")
    path = path.resolve()
    taken = path.stem in sys.modules or not path.stem.isidentifier() or importlib.util.find_spec(path.stem)
    module = ModuleType(f"opconform_kernels_{path.stem.replace('.', '_')}" if taken else path.stem)
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # A file named after a library, such as numba.py, must still be able to import that library.
    sys.path.insert(len(sys.path) if taken else 0, str(path.parent))
    # Cached bytecode would miss an edit that keeps the size and falls within the same second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _installed(name: str) -> Any:
    from importlib.metadata import entry_points

    entries = {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if name in entries:
        return entries[name].load()
    sys.path.insert(0, os.getcwd())
    try:
        if name and not name.startswith("."):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    files = [path.name for path in Path().glob("*.py")]
    raise UsageError(unknown("backend", name, [*BUILTIN, f"{ARRAY_API}:MODULE", *entries, *files]))


def apply_settings(backend: Backend, given: Mapping[str, str]) -> dict[str, Any]:
    """Sets those that the backend has, each read as its default's type, and returns all of its settings."""
    settings = getattr(backend, "settings", {})
    for key in given.keys() & settings.keys():
        default, text = settings[key], given[key]
        try:
            value = text if isinstance(default, str) else json.loads(text.lower() if type(default) is bool else text)
        except ValueError:
            value = text
        if default is not None and type(value) is not type(default) and (type(value), type(default)) != (int, float):
            raise UsageError(f"--set {key} takes a value of type {type(default).__name__}, not {text!r}")
        settings[key] = value
    return settings
