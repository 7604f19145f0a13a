"""The files that a user's backend or spec is made of, found without running any of them."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from modulefinder import ModuleFinder
from pathlib import Path

from ..spec.loading.registry import Registry, spec_files
from ..spec.op import FileReference
from .importing import import_root, module_name
from .loading import is_builtin, is_file


def backend_sources(backend: str) -> Iterator[Path]:
    """Its file, or its package in the current folder, and the modules that those import."""
    if is_file(backend):
        if Path(backend).is_file():
            yield from _with_imports(Path(backend), Path(backend).parent)
    elif not is_builtin(backend):
        package = Path(backend.partition(".")[0])
        for file in [*Path().glob(f"{package}.py"), *package.rglob("*.py")]:
            yield from _with_imports(file, Path())


def spec_sources(places: Iterable[str], specs: Registry) -> Iterator[Path]:
    """The user's spec files, their references, and the modules that those import."""
    files = [file for place in places for file in spec_files(Path(place))]
    yield from files
    for file in {spec.reference.file for spec in specs.users() if isinstance(spec.reference, FileReference)}:
        yield from _with_imports(file, file.parent)


def _with_imports(file: Path, folder: Path) -> Iterator[Path]:
    """A Python file, its packages, and the modules that they import from there or from `folder`."""
    root = import_root(file := file.resolve())
    finder = ModuleFinder([str(root), str(folder), os.getcwd()])
    with contextlib.suppress(SyntaxError, ImportError, AttributeError):  # The worker reports what is wrong with it.
        if root == file.parent:
            finder.run_script(str(file))
        else:
            finder.import_hook(module_name(file, root))
    yield file
    yield from (Path(found) for module in finder.modules.values() if (found := vars(module)["__file__"]))
    if root != file.parent and not finder.modules:  # It cannot follow a package that has no __init__.py.
        yield from (root / file.relative_to(root).parts[0]).rglob("*.py")
