"""Where opconform keeps files, and how it writes them."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import BackendUnavailable


def cache_folder() -> Path:
    if chosen := os.environ.get("OPCONFORM_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "opconform"


@contextmanager
def using_cache(folder: Path) -> Iterator[None]:
    """Turns an error of the file system into BackendUnavailable, since a full disk is no fault of a kernel."""
    try:
        yield
    except OSError as error:
        raise BackendUnavailable(
            f"cannot keep compiled code in {folder}: {error.strerror or error}; "
            "set OPCONFORM_CACHE to a writable folder with free space"
        ) from None


def require_cache(folder: Path) -> None:
    """Makes the folder and writes to it, since permissions say nothing of a read-only or full disk."""
    with using_cache(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as trial:
            trial.write(bytes(4096))


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)
        if path.exists():
            shutil.copymode(path, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
