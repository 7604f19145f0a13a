"""Results as one self-contained page."""

import base64
import hashlib
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ...conformance.results.model import Results
from ...conformance.results.wording import printable
from ...spec.relaxations import RELAXATIONS
from ..wording import clipped, counted, some, why_inconclusive
from .data import LARGEST_SCRIPT, pack_details, pack_grid, pack_scripts
from .matrix import STATES, Matrix

PAGE_BUDGET = 4_800_000
"""Bytes. Reproducers get what everything else leaves of it."""
_LONGEST_TEXT = 600
_TEMPLATES = Path(__file__).with_name("templates")
_STYLES = ("page", "matrix", "detail")
_SCRIPTS = ("dom", "data", "filters", "matrix", "changes", "plots", "detail", "main")


def render_html(results: Results) -> str:
    matrix = Matrix(results)
    style, script = _joined(_STYLES, "css"), _joined(_SCRIPTS, "js")
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": "{:,}".format,
        "some": some,
        "counted": counted,
        "why_inconclusive": partial(why_inconclusive, most=_LONGEST_TEXT),
    }
    template = environment.get_template("report.html")
    fields = {
        "results": results,
        "matrix": matrix,
        "states": STATES,
        "relaxations": RELAXATIONS,
        "largest_script": LARGEST_SCRIPT,
        "page_budget": PAGE_BUDGET,
        "style": style,
        "script": script,
        "policy": f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; "
        "base-uri 'none'; form-action 'none'",
        "grid": Markup(pack_grid(results, matrix)),
        "details": Markup(pack_details(matrix)),
    }
    left = PAGE_BUDGET - len(template.render(fields, scripts="").encode())
    return template.render(fields, scripts=Markup(pack_scripts(results, matrix, left)))


def _joined(parts: tuple[str, ...], suffix: str) -> Markup:
    files = (_TEMPLATES / f"report.{part}.{suffix}" for part in parts)
    return Markup("\n".join(file.read_text(encoding="utf-8") for file in files))


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _shown(value: Any) -> Any:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(clipped(value, _LONGEST_TEXT)) if is_text else value
