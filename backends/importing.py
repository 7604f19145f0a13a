"""Imports a user's file under the name that its own project gives it, and never from a stale cache.

Relative imports, pickles and `spawn` pools all find a module by that name.
Reproducers include this file's code, so it uses nothing but the standard library and the files that they include too.
"""

import ast
import contextlib
import hashlib
import importlib
import importlib.util
import os
import sys
from pathlib import Path
from types import ModuleType

from ..spec.bytecode import distrust_bytecode


def distrust_caches(scratch: str) -> None:
    """Numba's cache misses an edit to a helper in another file, and records the name of the module that filled it.

    So it goes to a folder that lasts for one run, where it can neither be stale nor spoil the user's own.
    """
    os.environ["NUMBA_CACHE_DIR"] = scratch
    distrust_bytecode()


def project_folder(recorded: str, backend: str, saved: Path) -> str:
    """The folder from which to load the backend of a saved failure. `recorded` is where the run began.

    A file that has left that folder goes with the checkout that it lies in, or else with the current one.
    """
    saved, top = Path(os.path.abspath(saved)), backend.partition(".")[0]
    names = [backend] if backend.endswith(".py") or "/" in backend else [top, f"{top}.py"]
    beside = [*map(str, saved.parents[2:3]), os.getcwd()]
    folders = [recorded] if saved.is_relative_to(recorded) or os.path.isabs(backend) else [*beside, recorded]
    found = [folder for folder in folders if any(Path(folder, name).exists() for name in names)]
    return next((folder for folder in (*found, recorded) if os.path.isdir(folder)), os.getcwd())


def import_root(file: Path) -> Path:
    """The folder that holds the file's outermost package. One with no __init__.py shows in its relative imports."""
    levels = [0]
    with contextlib.suppress(SyntaxError, ValueError):  # Importing it says what is wrong.
        levels += [node.level for node in ast.walk(ast.parse(file.read_bytes())) if isinstance(node, ast.ImportFrom)]
    root = file.parents[min(max(levels), len(file.parents) - 1)]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    return root


def module_name(file: Path, root: Path) -> str:
    """Empty if no import statement could name the file."""
    parts = file.relative_to(root).with_suffix("").parts
    if file.suffix != ".py" or any("." in part for part in parts):
        return ""
    return ".".join(parts[:-1] if parts[1:] and parts[-1] == "__init__" else parts)


def import_file(file: Path, scratch: str) -> ModuleType:
    """`file` is resolved. One whose name is taken, as numba.py's is, gets another by way of the folder `scratch`."""
    root = import_root(file)
    name = module_name(file, root)
    if name and _is_free(name, file, root):
        sys.path.insert(0, str(root))
    else:
        name = f"opconform_kernels_{hashlib.sha256(os.fsencode(file)).hexdigest()[:8]}"
        with contextlib.suppress(FileExistsError), open(os.path.join(scratch, f"{name}.py"), "x") as stand_in:
            stand_in.write(f"__file__ = {str(file)!a}\n")
            stand_in.write("exec(compile(__loader__.get_data(__file__), __file__, 'exec'))\n")
        sys.path.append(scratch)
        sys.modules.pop(name, None)
    sys.path += [folder for folder in (str(file.parent), os.getcwd()) if folder not in sys.path]
    importlib.invalidate_caches()
    return importlib.import_module(name)


def _is_free(name: str, file: Path, root: Path) -> bool:
    """A package goes before an installed copy of itself. A lone file must still reach the library of its name."""
    top = name.partition(".")[0]
    if top in sys.modules:
        return name not in sys.modules and str(root / top) in getattr(sys.modules[top], "__path__", ())
    if file.parent != root:
        return top not in sys.stdlib_module_names
    found = importlib.util.find_spec(top)
    return not found or not found.origin or Path(found.origin).resolve() == file
