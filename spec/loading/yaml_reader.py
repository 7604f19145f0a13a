"""Reads YAML as plain data with line numbers, within limits.

Values are built straight from the parser's events, so no tag can construct an object and
a file past a limit is refused before it is expanded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from ..errors import SpecError

BUILTIN_FOLDER = Path(__file__).parents[1] / "ops"
MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000
"""Counted after aliases are expanded."""

Location = tuple[str | int, ...]

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?(\d+(_\d+)*|0x[0-9a-f]+)")
_FLOAT = re.compile(r"[-+]?(\d+(_\d+)*\.?\d*|\.\d+)(e[-+]?\d+)?")
_LONGEST_NUMBER = 400
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null")),
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **{f"{sign}.inf": float(f"{sign}inf") for sign in ("", "+", "-")},
    ".nan": float("nan"),
    "-0": -0.0,
}


@dataclass
class Document:
    file: Path
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    @cached_property
    def is_builtin(self) -> bool:
        return self.file.parent == BUILTIN_FOLDER

    def line(self, location: Location) -> int:
        """Of the deepest part of `location` that the file has."""
        while location not in self.lines:
            location = location[:-1]
        return self.lines[location]

    def error(self, location: Location, cause: str) -> SpecError:
        return SpecError(self.file, self.line(location), cause)


def read_documents(file: Path) -> list[Document]:
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise SpecError(file, 1, f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise SpecError(file, 1, f"larger than the limit of {MAX_BYTES:,} bytes")
    try:
        return list(_Builder(file, yaml.parse(content, Loader=_Parser)).documents())
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        cause = str(error.problem)
        if error.context and error.context_mark:
            cause += f" ({error.context} from line {error.context_mark.line + 1})"
        source = b"".join(content.splitlines()[line : line + 1]).decode(errors="replace")
        if "\t" in source or "\xa0" in source:
            cause += "; this line has a tab or a no-break space where YAML needs plain spaces"
        cause += f"\n    {source[:100]}" if source.strip() else ""
        raise SpecError(file, line + 1, cause) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise SpecError(file, line, f"not UTF-8 text: {error.reason}") from None


def _plain_scalar(text: str) -> Any:
    """Numbers as YAML 1.2 reads them: `1e-5` is a float, `010` is ten and `1:30` is text."""
    word = text.lower()
    if word in _WORDS:
        return _WORDS[word]
    if len(word) > _LONGEST_NUMBER:
        return text
    if _INTEGER.fullmatch(word):
        return int(word, 16 if "x" in word else 10)
    return float(word) if _FLOAT.fullmatch(word) else text


class _Builder:
    def __init__(self, file: Path, events: Iterator[Any]) -> None:
        self.file = file
        self.events = events
        self.lines: dict[Location, int] = {}
        self.anchors: dict[str, Any] = {}
        self.values = 0

    def documents(self) -> Iterator[Document]:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.lines = {}
                data = self.build(next(self.events), ())
                if data is not None:
                    yield Document(self.file, data, self.lines)

    def refuse(self, event: Any, cause: str) -> SpecError:
        return SpecError(self.file, event.start_mark.line + 1, cause)

    def count(self, event: Any, depth: int, value: Any = None) -> None:
        self.values += 1
        if depth > MAX_DEPTH:
            raise self.refuse(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if self.values > MAX_VALUES:
            raise self.refuse(event, f"more than the limit of {MAX_VALUES:,} values, with aliases expanded")
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                self.count(event, depth + 1, item)

    def build(self, event: Any, location: Location) -> Any:
        self.lines.setdefault(location, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refuse(event, f"alias *{event.anchor} has no complete anchor before it")
            self.count(event, len(location), self.anchors[event.anchor])
            return self.anchors[event.anchor]
        self.count(event, len(location))
        if event.tag is not None:
            raise self.refuse(event, f"a spec is plain data and takes no tag such as {event.tag}")
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _plain_scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.build(item, (*location, index)) for index, item in enumerate(self.children())]
        else:
            value = self.mapping(location)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def children(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, location: Location) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for event in self.children():
            if not isinstance(event, yaml.ScalarEvent):
                raise self.refuse(event, "a key must be a plain name")
            key = event.value
            if key in entries:
                raise self.refuse(event, f"duplicate key {key!r}, first on line {self.lines[*location, key]}")
            self.lines[*location, key] = event.start_mark.line + 1  # type: ignore[union-attr]
            entries[key] = self.build(next(self.events), (*location, key))
        merged = entries.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise SpecError(self.file, self.lines[*location, "<<"], "'<<' merges mappings only")
            entries = defaults | entries
        return entries
