"""Keeps stale bytecode of the user's modules from running.

Reproducers include this file's code, so it uses nothing but the standard library.
"""

import contextlib
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from types import CodeType

_READ_CODE = importlib.machinery.SourceFileLoader.get_code


def distrust_bytecode() -> None:
    """Python's own check misses an edit that keeps the file's size and falls within the same second."""
    importlib.machinery.SourceFileLoader.get_code = _fresh_code  # type: ignore[method-assign]


def _fresh_code(loader: importlib.machinery.SourceFileLoader, name: str) -> CodeType | None:
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(loader.path).parts)
    if not is_installed and name.partition(".")[0] not in (*sys.stdlib_module_names, "opconform"):
        with contextlib.suppress(OSError):
            source, cached = os.stat(loader.path), os.stat(importlib.util.cache_from_source(loader.path))
            if max(source.st_mtime, source.st_ctime) >= cached.st_mtime:
                return loader.source_to_code(loader.get_data(loader.path), loader.path)
    return _READ_CODE(loader, name)
