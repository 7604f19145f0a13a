"""Compiles functions and generated source, through Numba's disk cache.

Numba caches only functions that live in files, and does not notice an edit to a helper in another file. So the cache
is a folder named by a hash of this whole backend, in which generated source gets a file named by its own hash.
"""

import hashlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import config

from ...spec.paths import cache_folder, require_cache, using_cache, write_atomically
from ..codegen import temme


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


_FILES = (*sorted(Path(__file__).parent.glob("*.py")), Path(temme.__file__))
FOLDER = cache_folder() / "numba" / _digest(numba.__version__.encode() + b"".join(map(Path.read_bytes, _FILES)))


def cached(compiler: Any, signature: Any, function: Callable[..., Any], **options: Any) -> Any:
    """`compiler` is `njit` or `cfunc`. Nothing here holds a Numba array, so its allocator is left out."""
    require_cache(FOLDER)  # Numba would turn to a folder of its own, where an edit to a helper goes unnoticed.
    settings: Any = config
    usual, settings.CACHE_DIR = settings.CACHE_DIR, str(FOLDER)
    try:
        with using_cache(FOLDER):
            return compiler(signature, cache=True, error_model="numpy", _nrt=False, **options)(function)
    finally:
        settings.CACHE_DIR = usual


def defined_in(source: str) -> Callable[..., Any]:
    """The function `kernel` that the source defines."""
    name = f"opconform_kernel_{_digest(source.encode())}"
    path = FOLDER / f"{name}.py"
    with using_cache(FOLDER):
        if not path.exists():
            write_atomically(path, source)
    found = importlib.util.spec_from_file_location(name, path)
    assert found and found.loader
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module.kernel
