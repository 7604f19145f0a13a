"""Writes everything that a run leaves in its output folder."""

import os
from pathlib import Path

from ..conformance.results import Results
from ..conformance.saved import write_json
from ..spec.paths import write_atomically
from .html import render_html
from .junit import render_junit
from .markdown import render_markdown
from .reproducer import write_reproducers


def write_reports(results: Results, out: Path) -> None:
    write_reproducers(results, out)
    write_json(out / "results.json", results)
    write_atomically(out / "report.html", render_html(results))
    write_atomically(out / "junit.xml", render_junit(results))
    summary = render_markdown(results)
    write_atomically(out / "summary.md", summary)
    if step_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(step_summary, "a", encoding="utf-8") as stream:
            stream.write(f"{summary}\n")
