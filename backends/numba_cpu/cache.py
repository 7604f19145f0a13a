"""Compiles generated source, through Numba's disk cache.

Numba caches only functions that live in files, and does not notice an edit to a helper in another file.
So each kernel gets a file named by a hash of its own source and of everything that it calls.
"""

import hashlib
import importlib.util
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from ...spec.paths import cache_folder, write_atomically
from .. import temme
from . import scalars

_HEADER = f"""import math
import numpy as np
from numba import njit
from {scalars.__name__} import *

@njit(cache=True, nogil=True, error_model="numpy")"""
_DEPENDENCIES = numba.__version__.encode() + b"".join(Path(str(m.__file__)).read_bytes() for m in (scalars, temme))


@cache
def compile_kernel(source: str) -> Callable[..., Any]:
    text = _HEADER + source
    name = f"opconform_kernel_{hashlib.sha256(_DEPENDENCIES + text.encode()).hexdigest()[:24]}"
    path = cache_folder() / "numba" / f"{name}.py"
    if not path.exists():
        write_atomically(path, text)
    found = importlib.util.spec_from_file_location(name, path)
    assert found and found.loader
    module = sys.modules[name] = importlib.util.module_from_spec(found)
    found.loader.exec_module(module)
    return module.kernel
