"""Tells a kernel file's imports, such as `from scipy.special import erf`, from its kernels."""

import ast
import inspect
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

_SCALAR_LIBRARIES = ("math", "cmath", "mpmath")
_ARRAY_LIBRARIES = ("numpy", "scipy", "numba", "cupy", "cupyx", "torch", "triton", "jax")


def is_from_a_library(value: object) -> bool:
    """Whether a library defined it. A decorator's wrapper has the module of the function that it wraps."""
    if not (inspect.isroutine(value) or inspect.isclass(value)):
        return False
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return package in (*_SCALAR_LIBRARIES, *_ARRAY_LIBRARIES, *sys.stdlib_module_names)


def borrowed_names(module: object) -> set[str]:
    """The names that the file takes from a numerical library to use itself, or along with everything else."""
    file = Path(getattr(module, "__file__", None) or "")
    if (
        not isinstance(module, ModuleType)
        or file.suffix != ".py"
        or module.__name__.partition(".")[0] in _ARRAY_LIBRARIES
    ):
        return set()
    nodes = list(ast.walk(ast.parse(file.read_bytes())))
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    own = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and not node.level)
    return {name for node in imports for name in _helpers(node, vars(module), used)} - own


def _helpers(node: ast.ImportFrom, namespace: Mapping[str, Any], used: set[str]) -> Iterator[str]:
    """The names of one import that are not meant as kernels, and still hold what it gave them."""
    library = (node.module or "").partition(".")[0]
    if library not in (*_SCALAR_LIBRARIES, *_ARRAY_LIBRARIES) or node.module not in sys.modules:
        return
    source = vars(sys.modules[node.module])
    listed = {alias.asname or alias.name: alias.name for alias in node.names if alias.name != "*"}
    for name, original in (listed or {name: name for name in source}).items():
        is_helper = library in _SCALAR_LIBRARIES or name in used or not listed
        if is_helper and name in namespace and namespace[name] is source.get(original):
            yield name
