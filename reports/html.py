"""Results as one self-contained page."""

from html import escape

from ..conformance.results import Results
from .markdown import render_markdown


def render_html(results: Results) -> str:
    return f'<!doctype html><meta charset="utf-8"><pre>{escape(render_markdown(results))}</pre>'
