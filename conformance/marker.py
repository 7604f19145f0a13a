"""The plugin that every pytest run loads. It only registers a marker, and imports nothing."""

from typing import Any


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "opconform(op, dtype, mode): one cell of a conformance run")
