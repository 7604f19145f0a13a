"""Carries a run's own files to hosts that share no disk with this one."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from msgspec import Struct

from ...backends.sources import backend_sources, spec_sources
from ...spec.errors import UsageError
from ...spec.loading.registry import load_specs
from ..plan import Plan

MAX_BYTES = 1 << 28


class FileBundle(Struct):
    """Files under their absolute paths, so that relative paths between them still hold."""

    folder: str
    files: dict[str, bytes]


def mirrored(path: str | Path) -> str:
    absolute = Path(os.path.abspath(path))
    return absolute.relative_to(absolute.anchor).as_posix()


def _needed(plan: Plan, extra: Iterable[Path]) -> Iterator[Path]:
    for backend in plan.backends:
        yield from backend_sources(backend)
    yield from spec_sources(plan.specs, load_specs(plan.specs))
    for path in extra:
        if path.is_dir():
            yield from filter(Path.is_file, path.rglob("*"))
        else:
            yield path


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
