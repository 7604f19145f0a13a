"""What a cell's cases covered, in the terminal and in all three reports."""

from pathlib import Path
from xml.etree import ElementTree

from opconform.conformance.results.model import Coverage, SizeClass
from opconform.reports.html.page import render_html
from opconform.reports.junit import render_junit
from opconform.reports.markdown import render_markdown
from opconform.reports.terminal import Terminal
from report_samples import MARKUP, UNDECIDED, cell, covered, results, unpacked

LINE = "100% of pairs of factors, 71% of triples with a size; up to queries=4,097 keys=65,537"


def shown(capsys, cells):
    Terminal().results(results(cells), Path("out"), [])
    return capsys.readouterr().out


def properties(each):
    case = ElementTree.fromstring(render_junit(results([each])).encode()).find(".//testcase")
    return {found.get("name"): found.get("value") for found in case.iter("property")}


def test_the_terminal_has_a_line_for_each_of_a_few_ops(capsys):
    better = Coverage(pairs=(9, 9), triples=(8, 10), largest={"queries": 5000, "keys": 70_000})
    text = shown(capsys, [covered(dtype="float16", coverage=better), covered(), cell("unsupported", op="sum")])
    assert f"  attention: {LINE}\n" in text
    assert f"  attention float16, attention float32: undecided, {UNDECIDED}\n" in text
    assert "pairs of factors" not in shown(capsys, [covered(op=op) for op in "abcde"])


def test_junit_properties():
    assert properties(covered()) == {
        "pairs of factors": "200 of 200",
        "triples with a size": "710 of 1000",
        "largest": "queries=4,097 keys=65,537",
        "decisive by size": "0 to 4,095 elements: 100%; 4,096 or more elements: 2%",
        "undecided": UNDECIDED,
    }


def test_the_summary_lists_coverage_where_it_all_fits():
    text = render_markdown(results([covered()]))
    assert f"- `attention` on `mine`: `{LINE}`" in text
    assert f"### Undecided sizes\n\n- `attention float32` on `mine`: `{UNDECIDED}`" in text
    assert "### Coverage" not in render_markdown(results([covered(op=f"op{n}") for n in range(21)]))


def test_results_without_coverage_say_nothing_of_it(capsys):
    made = results([cell()])
    assert not properties(cell())
    assert not {"crossings", "largest", "bySize", "undecided"} & unpacked(render_html(made), "details")[0].keys()
    for text in (render_markdown(made), shown(capsys, [cell()])):
        assert not any(word in text.lower() for word in ("coverage", "factors", "undecided"))


def test_counts_of_zero_have_no_share(capsys):
    empty = Coverage(pairs=(0, 0), triples=(0, 0), largest={})
    each = cell(coverage=empty, by_size=[SizeClass(smallest=0)])
    assert not properties(each)
    assert "Coverage" not in render_markdown(results([each]))
    assert "add:" not in shown(capsys, [each])
    assert unpacked(render_html(results([each])), "details")[0]["bySize"] == [["0 or more", 0, ""]]


def test_a_dimensions_name_stays_text(capsys):
    each = covered(coverage=Coverage(pairs=(1, 2), triples=(1, 2), largest={MARKUP: 3}), undecided=MARKUP)
    assert "<b id=injected>" in properties(each)["largest"]
    assert "<b id=injected>" not in render_html(results([each]))
    assert "\n# heading" not in render_markdown(results([each]))
    assert "\x1b" not in shown(capsys, [each])
