"""What report.html holds, read without a browser."""

import base64
import hashlib
import random
import re
from html.parser import HTMLParser

import pytest
from opconform.conformance.results.model import BackendInfo
from opconform.reports.html.glossary import TERMS
from opconform.reports.html.matrix import STATES, Matrix
from opconform.reports.html.page import render_html
from report_samples import (
    cell,
    change,
    every_verdict,
    failure,
    large,
    markup_everywhere,
    results,
    three_backends,
    unpacked,
)


class Page(HTMLParser):
    def __init__(self, made):
        super().__init__()
        self.elements, self.pieces = [], []
        self.feed(render_html(made))
        self.text = " ".join("".join(self.pieces).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        if not self.cdata_elem:
            self.pieces.append(data)


def states(made, lane):
    matrix = Matrix(made)
    return {slot: entry.state for slot, entry in zip(matrix.slots, matrix.lanes[lane].entries, strict=True)}


def test_only_passes_count_in_the_score():
    assert "16.6% 1 of 6 checked cells pass" in Page(every_verdict()).text


def test_a_score_is_never_rounded_up_to_100():
    made = results([cell(op=f"op{number}") for number in range(2500)] + [cell("fail")])
    assert "99.9% 2,500 of 2,501" in Page(made).text


def test_a_backend_that_checked_nothing_has_no_score():
    made = results([cell("unsupported", declined=3)])
    made.runs[0].backends.append(BackendInfo(name="gpu", error="no driver"))
    text = Page(made).text
    assert text.count("No score") == 2 and "no driver" in text and "No failures" not in text
    assert states(made, 1) == {("add", "float32"): "unavailable"}


def test_an_op_without_cells_is_not_implemented():
    made = results([cell(), cell(backend="other"), cell(op="sum", backend="other")])
    assert states(made, 0)["sum", "float32"] == "missing"
    assert "100% 1 of 1 checked cells pass" in Page(made).text


def test_only_a_kernel_that_declined_is_unsupported():
    named = [cell("unsupported", "sum"), cell("unsupported", dtype="int8"), cell("unsupported", mode="fused")]
    made = results([cell(), cell("unsupported", "pow", declined=4, kernels=[{"name": "pow"}]), *named])
    eager, fused = states(made, 0), states(made, 1)
    assert eager["sum", "float32"] == fused["sum", "float32"] == eager["add", "int8"] == "missing"
    assert (eager["pow", "float32"], fused["add", "float32"]) == ("unsupported", "not_in_mode")
    assert "1 unsupported · 2 not implemented" in Page(made).text


def test_the_headline_counts_causes_and_hides_nothing_else_that_is_wrong():
    assert "5 causes of failure: 1 serious, 2 slight, 1 edge, 1 known" in Page(three_backends()).text
    assert "All 2 checked cells pass" in Page(results([cell(), cell(op="sum")])).text
    made = results([cell(), cell("inconclusive", "sum"), cell("unavailable", "pow")], changes=[change("narrowed")])
    made.runs[0].backends.append(BackendInfo(name="gpu", error="no driver"))
    text = Page(made).text
    assert "No failures, but 1 of 2 checked cells proved too little" in text
    for caveat in ("The gate fails, on 1 change.", "1 backend could not run.", "1 cell could not be checked."):
        assert caveat in text


def test_a_failing_cell_is_marked_by_its_new_failures():
    failures = [failure(band="gross", known="vendor bug"), failure(check="zero_sign")]
    assert states(results([cell("fail", failures=failures)]), 0) == {("add", "float32"): "edge"}


def test_a_change_milder_than_fail_on_does_not_fail_the_gate():
    made = results([cell("fail")], changes=[change("broken", severity="slight")], fail_on="serious")
    assert [each["blocking"] for each in unpacked(render_html(made), "grid")["changes"]] == [False]


def test_terms_are_found_in_the_phrases_that_have_them():
    pattern = re.compile(rf"\b(?:{'|'.join(f'({each})' for each in TERMS)})\b", re.IGNORECASE)
    assert pattern.groups == len(TERMS)
    phrases = "2 checked cells; within (n - 1) u sum(|x|); flush_subnormals; 4 ULP of a subnormal; u; cellar"
    found = ["checked cells", "u", "flush_subnormals", "ULP", "subnormal"]
    assert [match[0] for match in pattern.finditer(phrases)] == found


def test_the_history_is_included_with_its_style():
    page = render_html(results([cell()]), '<section id="history"></section>', "#history { color: red; }")
    style = re.search("(?s)<style>(.*)</style>", page)[1]
    assert page.index('id="scores"') < page.index('<section id="history">') < page.index('id="results"')
    assert "#history" in style and base64.b64encode(hashlib.sha256(style.encode()).digest()).decode() in page


def test_an_op_of_another_mode_is_neither_scored_nor_called_missing():
    for ops in ([], ["add", "soft*"]):
        made = results([cell(), cell(op="softmax", mode="fused")])
        made.runs[0].ops = ops
        assert states(made, 0)["softmax", "float32"] == states(made, 1)["add", "float32"] == "not_in_mode"
        assert "100% 2 of 2 checked cells pass 2 pass" in Page(made).text.replace("✓ ", "")


def test_a_run_of_one_mode_does_not_claim_that_an_op_is_missing_from_all():
    made = results([cell(op="sum", mode="low_precision"), cell(backend="other", run=1)])
    made.runs[0].modes = ["low_precision"]
    assert states(made, 0)["add", "float32"] == "not_in_mode"


def test_an_op_whose_spec_a_run_was_not_given_was_not_run():
    made = results([cell(), cell(op="my_op", backend="other", run=1)])
    made.runs[1].specs = ["ops"]
    assert states(made, 0)["my_op", "float32"] == "not_run"
    made.runs[0].specs = ["ops"]
    assert states(made, 0)["my_op", "float32"] == "missing"


def test_each_run_of_a_joined_column_speaks_for_its_own_filter():
    others = [cell(op=op, dtype=dtype, backend="other") for op in ("add", "sum") for dtype in ("int8", "float64")]
    made = results([cell(), cell(dtype="int8", run=1), *others], one_machine=True)
    made.runs[0].dtypes, made.runs[1].dtypes = ["float32"], ["int8"]
    assert [states(made, 0)["sum", dtype] for dtype in ("int8", "float64")] == ["missing", "not_run"]


def test_the_page_names_its_generator():
    assert '<meta name="generator" content="opconform">' in render_html(results([]))[:200]


def test_a_partial_run_does_not_claim_that_an_op_is_not_implemented():
    for partial in ({"interrupted": True}, {"ops": ["add"]}, {"shard_count": 2}, {"planned": 9}):
        made = results([cell(), cell(op="sum", run=1)])
        for name, value in partial.items():
            setattr(made.runs[0], name, value)
        assert states(made, 0)["sum", "float32"] == "not_run", partial


def test_first_screen_has_versions_hardware_declarations_and_the_worst_first():
    kernels = [{"name": "add", "allows": ["fast_math"], "ulp": {"add": 2}}]
    cells = [cell(kernels=kernels, declined=3), cell("known", "a"), cell("fail", "b"), cell("crash", "c"), cell(run=1)]
    text = Page(results(cells)).text
    for words in ("mine (run 1) numpy 2.0 machine 0", "mine (run 2) numpy 2.0 machine 1", "seed 18446744073709551615"):
        assert words in text
    assert "fast_math in add" in text and "add within 2 ULP" in text and "Declined 3 of 43 cases" in text
    assert re.findall(r"\b([abc]) float32", text) == ["c"]


def test_every_state_has_its_own_mark():
    assert len({state.mark for state in STATES.values()}) == len(STATES)


def test_markup_stays_text_and_nothing_has_an_address():
    page = Page(markup_everywhere())
    assert "<b id=injected>" in page.text and "{{ 7 }}" in page.text and "\x1b" not in page.text
    assert not [tag for tag, attrs in page.elements if tag == "b" or {"href", "src", "action"} & attrs.keys()]
    (policy,) = (attrs["content"] for _, attrs in page.elements if "http-equiv" in attrs)
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy


def test_a_huge_input_is_left_to_its_file():
    failures = [failure(data=random.Random(0).randbytes(2_000_000)), failure(check="zero_sign")]
    page = render_html(results([cell("fail", failures=failures)]))
    assert len(page) < 200_000
    assert list(unpacked(page, "scripts")["scripts"]) == ["0.1"]


@pytest.mark.slow
def test_20000_cells_with_thousands_failing_fit_in_5_mb():
    made = large(ops=180, backends=8)
    page = render_html(made)
    assert len(made.cells) > 20_000 and len(page.encode()) < 5_000_000
    details = unpacked(page, "details")
    assert sum(len(each["failures"]) for each in details) == sum(len(each.failures) for each in made.cells) > 5000
    assert len(unpacked(page, "scripts")["scripts"]) > 3000
