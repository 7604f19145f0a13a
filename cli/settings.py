"""Defaults for `opconform run` from `[tool.opconform]` in the nearest pyproject.toml."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from ..backends.loading import is_file
from ..conformance.plan import backend_name
from ..spec.errors import UsageError, unknown
from .options import parse_settings

_PATHS = ("specs", "out", "baseline", "send")
_ONE_RUN_ONLY = ("update_baseline", "reason")


def project_defaults(command: click.Command) -> dict[str, Any]:
    """Keys are the long option names; those that repeat take a list and may be plural."""
    files = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    file = next(filter(Path.is_file, files), None)
    if not file or b"opconform" not in file.read_bytes():
        return {}
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool", {}).get("opconform", {})
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None
    options = {option.opts[-1][2:]: option for option in command.params if option.name not in _ONE_RUN_ONLY}
    defaults = {}
    for key, value in table.items():
        word = key.replace("_", "-")
        try:
            if not (option := options.get(word) or options.get(word.removesuffix("s"))):
                raise UsageError(unknown("key", key, options))
            defaults[option.name] = _value(option, value, file.parent)
        except (UsageError, click.BadParameter) as error:
            raise UsageError(f"{file}: [tool.opconform] {key}: {error}") from None
    return defaults


def sweep_target(
    project: Mapping[str, Any], backend: str | None, settings: Mapping[str, str]
) -> tuple[str, dict[str, str]]:
    """The backend to sweep, and its settings. The project's settings go with the project's backends."""
    own = list(dict.fromkeys(map(backend_name, project.get("backends") or ["numpy"])))
    if backend is None and len(own) > 1:
        raise UsageError(f"a sweep takes one backend: choose one of the project's with -b ({', '.join(own)})")
    chosen = backend_name(backend) if backend else own[0]
    if chosen not in own or settings:
        return chosen, dict(settings)
    return chosen, parse_settings(project.get("settings", ()))


def _value(option: click.Parameter, value: Any, folder: Path) -> Any:
    if isinstance(value, dict) and option.name == "settings":
        value = [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, dict) or (isinstance(value, list) and not option.multiple):
        raise UsageError(f"takes one value, not {value!r}")
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    if option.name in (*_PATHS, "backends", "python"):
        items = [_from_here(folder, item) if option.name in _PATHS or is_file(item) else item for item in items]
    for item in items:
        option.type.convert(item, option, None)
    return items if option.multiple else items[0]


def _from_here(folder: Path, path: str) -> str:
    return path if folder == Path.cwd() else os.path.normpath(folder / path)
