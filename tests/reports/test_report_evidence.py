"""What a verdict rests on, in all three reports: contracts, dropped cases, and what went unchecked."""

from xml.etree import ElementTree

import pytest
from opconform.conformance.results.model import Contract, SpecContract
from opconform.reports.html.page import render_html
from opconform.reports.junit import render_junit
from opconform.reports.markdown import render_markdown
from report_samples import LONG_REASON, cell, change, replacing, results, unpacked


def junit(made):
    return ElementTree.fromstring(render_junit(made).encode())


@pytest.mark.parametrize("render", [render_html, render_junit, render_markdown])
def test_replaced_specs_and_settings_are_declarations(render):
    contract = replacing("exp", settings={"tf32": "on", "threads": "1"}, at_default=["threads"])
    contract.specs["my_op"] = SpecContract(file="ops/mine.yaml", words="Close.")
    text = render(results([cell(op="my_op", contract=contract)]))
    for words in ("ops/loose.yaml replaces the built-in exp", "--set tf32=on", "--set threads=1 (the default)"):
        assert words in text
    assert "mine.yaml" not in text


def test_only_a_cell_that_departs_from_the_plain_contract_is_marked():
    contracts = {
        "a": replacing("a"),
        "b": replacing("exp"),
        "c": Contract(settings={"tf32": "on"}),
        "d": Contract(settings={"threads": "1"}, at_default=["threads"]),
        "e": Contract(specs={"e": SpecContract(words="Its own.")}),
        "f": None,
    }
    page = render_html(results([cell(op=op, contract=contract) for op, contract in contracts.items()]))
    assert unpacked(page, "grid")["declaring"] == [0, 1, 2]
    shown = [each["contract"] for each in unpacked(page, "details")]
    assert shown == ["Within 99 ULP.", None, None, None, "Its own.", None]


def test_dropped_cases_stand_beside_the_declined():
    made = results([cell(declined=3, dropped=7), cell(op="sum", dropped=1)])
    page = render_html(made)
    assert "Declined 3 of 31 cases" in page and "Dropped 8 of 31 cases" in page
    assert unpacked(page, "grid")["declining"] == [0, 1]
    assert junit(made).find(".//property[@name='dropped']").get("value") == "7"
    assert "| cases declined | cases dropped |" in render_markdown(made) and "| 20 | 3 | 8 |" in render_markdown(made)


@pytest.mark.parametrize("verdict", ["inconclusive", "fail", "known"])
def test_why_a_cell_is_inconclusive_is_given_in_full(verdict):
    assert len(LONG_REASON) >= 300
    made = results([cell(verdict, inconclusive=LONG_REASON, reason=LONG_REASON * (verdict == "inconclusive"))])
    assert LONG_REASON in render_markdown(made)
    assert LONG_REASON in "".join(junit(made).itertext())
    (details,) = unpacked(render_html(made), "details")
    assert (details["inconclusive"], details["reason"]) == (LONG_REASON, "")


@pytest.mark.parametrize("render", [render_html, render_junit, render_markdown])
def test_a_reason_of_any_length_keeps_its_advice(render):
    reason = f"it declined ({'word ' * 9000}); declare its limits"
    text = render(results([cell("inconclusive", inconclusive=reason, reason=reason)]))
    assert "; declare its limits" in text and "word " * 200 not in text


def test_what_was_asked_for_and_not_checked_is_in_every_report():
    sentences = ["no backend checked sqrt", "no backend checked exp"]
    made = results([cell()], unchecked=sentences)
    root = junit(made)
    assert root.get("errors") == "2" and [each.get("message") for each in root.iter("error")] == sentences
    text, page = render_markdown(made), render_html(made)
    assert text.startswith("## opconform: 1 pass; not all that was asked for was checked\n")
    for sentence in sentences:
        assert f"- `{sentence}`" in text and page.index(sentence) < page.index('id="scores"')


def test_a_known_cell_that_fails_the_gate_is_red_in_every_report():
    made = results([cell("known"), cell(backend="other")], changes=[change("broken", detail="352 cases fail, was 23")])
    assert junit(made).find(".//failure").get("message") == "broken: 352 cases fail, was 23"
    text = render_markdown(made)
    assert "1 blocking change\n" in text and "| `mine` | 0 | 1 | 10 | 0 | 1 | 0% |" in text
    assert render_html(made).count("Fails the gate: 1 blocking change<") == 1
