"""What report.html tells a newcomer, in Chromium: the worst bug, the causes, the terms and the worth of a pass."""

from pathlib import Path

import pytest
from browsers import mark
from opconform.conformance.results.model import MeasuredAccuracy, SavedCase, read_results
from opconform.conformance.results.saved import read_json
from playwright.sync_api import expect
from report_samples import cell, covered, failure, results, three_backends

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]
FORMAT_1 = Path(__file__).parents[1] / "format1"


def figure(page, name):
    return page.locator("#detail .counts div").filter(has_text=name).locator("dd")


def test_a_phones_first_screen_has_the_worst_bug_and_its_cell_opens_on_that(show, page):
    page.set_viewport_size({"width": 390, "height": 700})
    made = three_backends()
    made.unchecked = [f"no backend checked op{number}" for number in range(30)]
    worst = show(made).locator("#overview .failure")
    expect(worst.locator("h3")).to_contain_text("Worst, in mine: exp float32 wrong value on ordinary input")
    expect(worst.locator(".got, .right")).to_have_text(["nan", "1.0"])
    expect(worst.locator(".right")).to_be_in_viewport()
    expect(worst.locator(".others")).to_have_text("exp float16")
    mark(page, "exp float32 on mine, eager: serious failure").click()
    expect(page.locator("#detail .failure .tag")).to_have_text(["serious", "edge"])
    expect(page.locator("#detail .failure[open] .got")).to_have_text("nan")
    expect(page.locator("#detail .failure[open] .next")).to_contain_text("look for an intermediate that overflows")


def test_serious_causes_come_in_full_and_the_rest_a_line_each(show):
    def failing(name, count, **fields):
        names = [f"{name}{number}" for number in range(count)]
        return [cell("fail", op, failures=[failure(kernel=op, right="2.0", **fields)]) for op in names]

    page = show(results([*failing("near", 2), *failing("far", 7, band="gross")]))
    expect(page.locator(".cards .failure .right")).to_have_count(4)
    page.get_by_role("button", name="Show 2 more").click()
    expect(page.locator(".cards .failure")).to_have_count(6)
    lines = ["(in full at the top)", "near0 float32 got 1.0, right is 2.0", "near1 float32 got 1.0, right is 2.0"]
    expect(page.locator(".lines li")).to_contain_text(lines)
    page.locator(".lines").get_by_role("button", name="near1").click()
    expect(page.locator("#detail-title")).to_have_text("near1 float32: slight failure")


def test_a_formula_is_printed_once_with_its_label(show):
    failures = [failure(), failure(band="gross")]
    for each in failures:
        each.calls[-1].program = read_json(FORMAT_1 / "formula_case.json", SavedCase, "").failure.calls[-1].program
    formula = failures[0].calls[-1].program.formula
    page = show(results([cell("fail", failures=failures)]), "#cell=mine:add:float32:eager")
    expect(page.locator("#detail dt:text-is('Formula') + dd")).to_have_text([formula])
    assert page.locator("#detail").text_content().count(formula) == 1


def test_each_verdict_that_is_not_a_pass_has_a_next_step(show):
    verdicts = ("known", "fail", "crash", "timeout", "inconclusive", "unsupported", "unavailable")
    page = show(results([cell(verdict, verdict, reason="why") for verdict in verdicts]))
    for verdict in verdicts:
        page.evaluate("name => location.hash = `cell=mine:${name}:float32:eager`", verdict)
        expect(page.locator("#detail-title")).to_contain_text(f"{verdict} float32")
        expect(page.locator("#detail")).to_contain_text("; next: " if verdict == "inconclusive" else "Next step")


def test_an_op_that_a_file_never_defined_is_not_implemented(show):
    page = show(results([cell(), cell("unsupported", "sum")]), "#cell=mine:sum:float32:eager")
    expect(page.locator("#detail-title")).to_have_text("sum float32: not implemented")
    expect(page.locator("#detail")).not_to_contain_text("declin", ignore_case=True)


def test_a_pass_shows_what_it_is_worth(show):
    worst = {"worst_at": "shape (9, 4096) gave 0.0103", "worst_true": "0.01", "worst_limit": 9e5}
    plotted = {"histogram": [1, 1], "by_magnitude": [(0, 252_000, 9e5)]}
    accuracy = MeasuredAccuracy(worst=252_000, widths=[600, 0, 100, 200, *[0] * 9, 100], **worst, **plotted)
    huge = MeasuredAccuracy(worst=7e41, **worst | {"worst_limit": 14e41}, **plotted)
    passing = covered("sum", accuracy=accuracy, judged=1000, decisive=999, notes=["rows were taken to be contiguous"])
    page = show(results([passing, cell(accuracy=huge)]), "#cell=mine:sum:float32:eager")
    detail = page.locator("#detail")
    expect(detail).to_contain_text("252,000 ULP, where shape (9, 4096) gave 0.0103")
    figures = {"true value": "0.01", "limit there": "900,000 ULP", "longest keys": "65,537", "them decisive": ">99%"}
    for name, value in figures.items():
        expect(figure(page, name)).to_have_text(value)
    expect(detail.locator(".widths tr:has(td)")).to_have_text(
        ["only the correctly rounded value60%", "up to 4 ULP30%", "more than 2,048 ULP10%"]
    )
    expect(detail.locator(".note")).to_have_text("Note: rows were taken to be contiguous")
    page.evaluate("location.hash = 'cell=mine:add:float32:eager'")
    expect(detail).to_contain_text("Worst error measured: a relative error of 0.03")
    expect(figure(page, "limit there")).to_have_text("0.06")


def test_a_term_is_explained_to_the_pointer_and_the_keyboard_inside_the_window(show, page):
    page.set_viewport_size({"width": 390, "height": 700})
    show(results([covered(kernels=[{"name": "attention", "allows": ["flush_subnormals"]}])]))
    meaning = page.get_by_role("tooltip")
    page.locator("#scores .term", has_text="flush_subnormals").hover()
    expect(meaning).to_contain_text("may count as zero")
    mark(page, "attention").click()
    page.locator("#detail .term", has_text="triples with a size").focus()
    expect(meaning).to_contain_text("three factors")
    expect(meaning).to_be_in_viewport(ratio=1)
    page.keyboard.press("Escape")
    expect(meaning).to_be_hidden()
    expect(page.locator("#detail")).to_be_visible()


def test_results_of_an_earlier_release_open(show):
    made = read_results(FORMAT_1 / "results.json")
    page = show(made)
    expect(page.locator("#overview .failure")).to_be_visible()
    for each in made.cells:
        page.evaluate("name => location.hash = `cell=${name}`", ":".join(each.key))
        expect(page.locator("#detail-title")).to_contain_text(f"{each.op} {each.dtype}")
        for accident in ("undefined", "null"):
            expect(page.locator("#detail")).not_to_contain_text(accident, use_inner_text=True)
