"""Keeps compiled kernels on disk. Processes may race to build one, since each file appears whole or not at all."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from ...spec.paths import cache_folder, require_cache, using_cache, write_atomically

HEADERS = Path(__file__).with_name("source")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


class Cache:
    def __init__(self, headers: Path, *compiler: object) -> None:
        """`compiler` is everything besides the source that decides the result."""
        self.headers = {file.name: file.read_text(encoding="utf-8") for file in sorted(headers.iterdir())}
        self._folder = cache_folder() / "cuda" / _digest(repr((compiler, self.headers)))
        require_cache(self._folder)

    def built(self, source: str, suffix: str, build: Callable[[str], bytes]) -> Path:
        path = self._folder / f"{_digest(source)}{suffix}"
        if not os.path.exists(path):
            content = build(source)
            with using_cache(self._folder):
                write_atomically(path, content)
        return path
