"""Results as one self-contained page."""

import base64
import hashlib
from functools import partial
from pathlib import Path

from markupsafe import Markup

from ...conformance.results.model import Results
from ...conformance.results.wording import headline
from ..causes import by_severity
from ..templating import LONGEST_SHOWN, load_template
from ..wording import some, why_inconclusive
from .data import LARGEST_SCRIPT, pack_details, pack_grid, pack_scripts
from .matrix import STATES, Matrix, state_of
from .overview import Overview

PAGE_BUDGET = 4_800_000
"""Bytes. Reproducers get what everything else leaves of it."""
_TEMPLATES = Path(__file__).with_name("templates")
_STYLES = ("page", "marks", "matrix", "failures", "detail")
_SCRIPTS = (
    *("dom", "data", "terms", "address", "filters", "matrix", "changes"),
    *("failure", "causes", "plots", "worth", "detail", "main"),
)


def render_html(results: Results, history: str = "", history_style: str = "") -> str:
    """`history` is a finished section of HTML, from reports/history/, and `history_style` is its CSS."""
    matrix = Matrix(results)
    overview = Overview(matrix.columns)
    style, script = _joined(_STYLES, "css") + Markup(history_style), _joined(_SCRIPTS, "js")
    filters = {
        "some": some,
        "headline": headline,
        "state": state_of,
        "by_severity": by_severity,
        "why_inconclusive": partial(why_inconclusive, most=LONGEST_SHOWN),
    }
    template = load_template(_TEMPLATES / "report.html", filters)
    fields = {
        "results": results,
        "matrix": matrix,
        "history": Markup(history),
        "states": STATES,
        "present": {entry.state for lane in matrix.lanes for entry in lane.entries},
        "overview": overview,
        "largest_script": LARGEST_SCRIPT,
        "page_budget": PAGE_BUDGET,
        "style": style,
        "script": script,
        "policy": f"default-src 'none'; style-src {_hashed(style)}; script-src {_hashed(script)}; "
        "base-uri 'none'; form-action 'none'",
        "grid": Markup(pack_grid(results, matrix, overview)),
        "details": Markup(pack_details(matrix)),
    }
    left = PAGE_BUDGET - len(template.render(fields, scripts="").encode())
    return template.render(fields, scripts=Markup(pack_scripts(results, matrix, left)))


def _joined(parts: tuple[str, ...], suffix: str) -> Markup:
    files = (_TEMPLATES / f"report.{part}.{suffix}" for part in parts)
    return Markup("\n".join(file.read_text(encoding="utf-8") for file in files))


def _hashed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
