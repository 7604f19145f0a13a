"""Jinja, set up for pages that show users' text."""

from collections.abc import Callable, Mapping
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from ..conformance.results.wording import printable
from .wording import clipped, counted

LONGEST_SHOWN = 600
"""Characters of any one text."""


def load_template(file: Path, filters: Mapping[str, Callable[..., object]]) -> Template:
    environment = Environment(
        loader=FileSystemLoader(file.parent),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": "{:,}".format, "counted": counted, **filters}
    return environment.get_template(file.name)


def _shown(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(clipped(value, LONGEST_SHOWN))
    return value
