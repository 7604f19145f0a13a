"""Carries a run's own files to hosts that share no disk with this one."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from modulefinder import ModuleFinder
from pathlib import Path, PurePosixPath

from msgspec import Struct

from ...backends.importing import import_root, module_name
from ...backends.loading import is_builtin, is_file
from ...spec.errors import UsageError
from ...spec.loading.registry import Registry, load_specs, spec_files
from ...spec.op import FileReference
from ..plan import Plan

MAX_BYTES = 1 << 28


class FileBundle(Struct):
    """Files under their absolute paths, so that relative paths between them still hold."""

    folder: str
    files: dict[str, bytes]


def mirrored(path: str | Path) -> str:
    absolute = Path(os.path.abspath(path))
    return absolute.relative_to(absolute.anchor).as_posix()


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


def spec_sources(places: Iterable[str], specs: Registry) -> Iterator[Path]:
    """The user's spec files, their references, and the modules that those import."""
    files = [file for place in places for file in spec_files(Path(place))]
    yield from files
    for file in {spec.reference.file for spec in specs.users() if isinstance(spec.reference, FileReference)}:
        yield from _with_imports(file, file.parent)


def _needed(plan: Plan, extra: Iterable[Path]) -> Iterator[Path]:
    for backend in plan.backends:
        if is_file(backend):
            if Path(backend).is_file():
                yield from _with_imports(Path(backend), Path(backend).parent)
        elif not is_builtin(backend):
            package = Path(backend.partition(".")[0])
            for file in [*Path().glob(f"{package}.py"), *package.rglob("*.py")]:
                yield from _with_imports(file, Path())
    yield from spec_sources(plan.specs, load_specs(plan.specs))
    for path in extra:
        yield from (file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]


def pack(plan: Plan, extra: Iterable[Path]) -> FileBundle:
    files = {mirrored(file): file for file in _needed(plan, extra)}
    if sum(file.stat().st_size for file in files.values()) > MAX_BYTES:
        raise UsageError(f"the files to send to workers are past the limit of {MAX_BYTES >> 20} MB")
    return FileBundle(mirrored(Path()), {name: file.read_bytes() for name, file in files.items()})


@contextlib.contextmanager
def unpacked(bundle: FileBundle) -> Iterator[Path]:
    """Yields the root of the copy, with the copy of the sender's folder as the current one."""
    with tempfile.TemporaryDirectory(prefix="opconform-") as temporary:
        root = Path(temporary).resolve()
        for name, content in bundle.files.items():
            (path := root / PurePosixPath(name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        (root / bundle.folder).mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(root / bundle.folder):
            yield root
