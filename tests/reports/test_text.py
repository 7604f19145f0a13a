"""junit.xml and summary.md."""

from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from opconform.conformance.results.model import BackendInfo
from opconform.reports.junit import render_junit
from opconform.reports.markdown import render_markdown
from opconform.spec.literals import show_array
from report_samples import MARKUP, cell, change, every_verdict, failure, markup_everywhere, results


def junit(made):
    return ElementTree.fromstring(render_junit(made).encode())


def outcomes(made):
    return {
        case.get("name"): next((child.tag for child in case if child.tag != "properties"), None)
        for case in junit(made).iter("testcase")
    }


def test_junit_gives_each_verdict_its_outcome_and_counts_them():
    assert {name.split("[")[0]: tag for name, tag in outcomes(every_verdict()).items()} == {
        "pass": None,
        "known": "skipped",
        "unsupported": "skipped",
        "fail": "failure",
        "inconclusive": "failure",
        "crash": "error",
        "timeout": "error",
        "unavailable": "error",
    }
    root = junit(every_verdict())
    for group in (root, root[0]):
        assert [group.get(name) for name in ("tests", "failures", "errors", "skipped")] == ["8", "2", "3", "2"]


def test_junit_says_why_a_known_cell_is_skipped():
    made = results([cell("known"), cell("known", "sum", failures=[], accepted_because="too wide")])
    assert [each.get("message") for each in junit(made).iter("skipped")] == ["known: vendor bug", "known: too wide"]


def test_junit_failure_has_the_input_and_the_reproducer():
    text = junit(results([cell("fail")])).find(".//failure").text
    assert "x = [1.5]" in text and "allowed: 2.0" in text and "failures/add-float32-value-0123456789.py" in text


@pytest.mark.parametrize(
    ("verdict", "kind", "outcome"),
    [
        ("pass", "narrowed", "failure"),
        ("unsupported", "lost", "failure"),
        ("known", "narrowed", "failure"),
        ("crash", "broken", "error"),
        ("pass", "fixed", None),
        ("pass", "less_accurate", None),
    ],
)
def test_junit_fails_on_blocking_changes_alone(verdict, kind, outcome):
    assert outcomes(results([cell(verdict)], changes=[change(kind)])) == {"add[float32-eager]": outcome}


def test_junit_reports_what_has_no_cell():
    made = results([cell()], changes=[change("lost", "sum"), change("lost", "pow", backend="gone")], gaps=["no shard"])
    made.runs[0].backends.append(BackendInfo(name="gpu", error="no driver"))
    assert outcomes(made) == {
        "add[float32-eager]": None,
        "sum[float32-eager]": "failure",
        "pow[float32-eager]": "failure",
        "complete[1]": "failure",
        "available": "error",
    }


def test_one_backend_on_two_machines_stays_apart():
    made = results([cell(), cell(run=1)], changes=[change("narrowed", run=1)])
    assert {suite.get("name"): suite.get("failures") for suite in junit(made)} == {
        "mine (run 1)": "0",
        "mine (run 2)": "1",
    }
    assert "| `mine (run 2)` | 1 |" in render_markdown(made)


def test_junit_keeps_markup_as_text():
    root = junit(markup_everywhere())
    assert root[0].get("name") == MARKUP.replace("\r\x00\x1b", r"\r\x00\x1b")
    assert root.find(".//b") is None


def test_markdown_has_every_section():
    made = results(
        [
            cell(declined=7, kernels=[{"name": "add", "allows": ["fast_math"]}]),
            cell("fail", "sum"),
            cell("known", "pow"),
        ],
        compared_with="baseline.yaml",
        changes=[change("fixed"), change("broken", "sum")],
        gaps=["shard 2 is missing"],
    )
    text = render_markdown(made)
    assert text.startswith("## opconform: 1 pass, 1 known, 1 fail; 1 blocking change; incomplete\n")
    assert "| `mine` | 1 | 1 | 1 | 30 | 7 |" in text
    assert "`fast_math` in `add`" in text and "shard 2 is missing" in text and "    x = [1.5]" in text
    assert text.index("`baseline.yaml`") < text.index("Newly broken") < text.index("Fixed")
    assert "pow float32" not in text


def test_markdown_keeps_markup_in_code():
    tokens = MarkdownIt("commonmark").enable("table").parse(render_markdown(markup_everywhere()))
    inline = [child for token in tokens for child in token.children or []]
    assert {token.type for token in inline} <= {"text", "code_inline", "strong_open", "strong_close"}
    prose = "".join(token.content for token in inline if token.type == "text")
    assert not any(word in prose for word in ("@someone", "injected", "heading", "`"))
    assert "html_block" not in {token.type for token in tokens}
    assert sum("@someone" in token.content for token in inline) > 5


def test_markdown_is_bounded():
    long = "\N{MATHEMATICAL BOLD SMALL X}`" * 2000
    failures = [failure(message=f"{long}\n" * 20)]
    cells = [cell("fail", f"op{n}", backend=f"{n}{long}", failures=failures) for n in range(120)]
    text = render_markdown(results(cells, changes=[change("broken", detail=long)] * 5000, gaps=[long] * 100))
    assert len(text.encode()) < 300_000
    assert "4,980 more" in text


def test_a_long_input_shows_the_few_elements_that_matter():
    x = np.zeros((5, 7), np.float32)
    assert show_array(x) == "all 0.0"
    x[0, 0], x[3, 2] = -0.0, np.nan
    assert show_array(x) == "all 0.0, but -0.0 at [0, 0], nan at [3, 2]"
    assert show_array(np.arange(13)) == "[0, 1, 2, ..., 10, 11, 12]"
