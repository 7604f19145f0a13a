"""Clicks through report.html in headless Chromium."""

import os
import re

import pytest
from browsers import mark
from opconform.conformance.results.model import Coverage, MeasuredAccuracy
from playwright.sync_api import expect
from project import Project
from report_samples import (
    LONG_REASON,
    UNDECIDED,
    cell,
    change,
    covered,
    failure,
    large,
    markup_everywhere,
    replacing,
    results,
)

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]

KERNELS = """
KERNELS = {name: {"dtypes": ["float32"]} for name in ("add", "round", "sqrt")}
KERNELS["sqrt"]["allows"] = ["flush_subnormals"]

def add(x, y):
    if np.ndim(x) > 2:
        raise NotImplementedError("rank above 2")
    return np.add(x, y)

def round(x):
    return np.round(x) + np.float32(0)

def sqrt(x):
    return np.sqrt(x)
"""


@pytest.fixture(scope="module")
def real_run(browser, tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    project.kernels(KERNELS)
    outcome = project.check("-b", "numpy", "--mode", "eager", "-j", "1", "--op", "add", "--op", "round", "--op", "sqrt")
    assert outcome.status == 1, outcome.text
    return outcome


@pytest.fixture
def report(page, real_run):
    page.goto((real_run.out / "report.html").as_uri())
    expect(page.locator("#matrix .mark")).to_have_count(6)
    return page


def test_a_failure_opens_to_its_input_and_copies_the_script_on_disk(report, real_run):
    expect(report.locator(".backend").first).to_contain_text("2 of 3 checked cells pass")
    report.locator(".worst").get_by_role("button", name="round float32").click()
    card = report.locator("#detail .failure").first
    expect(card.locator(".got")).to_have_text("0.0")
    expect(card.locator(".right")).to_have_text("-0.0")
    expect(report.locator("#detail")).to_contain_text("Exact, with the sign of zero")
    card.get_by_role("button", name="Copy reproducer").click()
    expect(card.get_by_role("status")).to_have_text("Copied")
    on_disk = (real_run.out / card.locator(".actions code").inner_text()).read_text("utf-8").splitlines()
    copied = report.evaluate("navigator.clipboard.readText()").splitlines()
    # The page holds no absolute path.
    assert [line.strip() for line, other in zip(copied, on_disk, strict=True) if line != other] == ["'folder': '.',"]


def test_a_pass_shows_its_declined_cases_worst_error_and_plots(report):
    mark(report, "add float32 on kernels.py, eager: pass, some cases declined").click()
    detail = report.locator("#detail")
    expect(detail).to_contain_text("Declined: rank above 2")
    expect(detail).to_contain_text("Worst error measured: 0.5 ULP, where x=")
    expect(detail.locator(".counts div").filter(has_text="limit there")).to_have_text("limit there0.5 ULP")
    expect(detail.locator(".widths td")).to_have_text(["only the correctly rounded value", "100%", ""])
    expect(detail.locator("figure svg .limit")).to_have_count(2)
    assert detail.locator("circle.within").count() > 5
    assert "NaN" not in detail.locator(".plots").inner_html()


def test_filters_and_the_open_cell_survive_a_reload(report):
    ops = report.locator("#matrix .op th")
    report.get_by_label("Search ops").fill("SQR")
    report.get_by_role("checkbox", name="kernels.py").check()
    mark(report, "sqrt float32").click()
    expect(report.locator("#detail")).to_contain_text("declares flush_subnormals")
    report.reload()
    expect(report.locator("#detail-title")).to_have_text("sqrt float32: pass")
    report.get_by_role("button", name="Close").click()
    expect(report.locator("#matrix .mark")).to_have_count(1)
    report.get_by_label("Search ops").fill("no such op")
    expect(report.locator("#empty")).to_have_text("No op matches these filters.")
    report.get_by_role("button", name="Clear").click()
    expect(ops).to_have_count(3)
    for choice in ("differences", "problems"):
        report.get_by_label("Show").select_option(choice)
        expect(ops).to_have_text(["round"])
    assert report.url.endswith("#show=problems")


def test_the_keyboard_reaches_a_cell_and_returns_to_it(report):
    for key in ("/", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        report.keyboard.press(key)
    expect(report.locator("#detail-title")).to_have_text("sqrt float32: pass")
    report.keyboard.press("Escape")
    expect(mark(report, "sqrt float32 on numpy")).to_be_focused()
    expect(report.locator('#matrix .mark[tabindex="0"]')).to_have_count(1)


def test_dark_follows_the_system_unless_chosen(report):
    body = report.locator("body")
    light = body.evaluate("body => getComputedStyle(body).backgroundColor")
    report.emulate_media(color_scheme="dark")
    expect(body).not_to_have_css("background-color", light)
    report.get_by_label("Theme").select_option("light")
    expect(body).to_have_css("background-color", light)


def test_a_narrow_window_does_not_scroll_sideways(report):
    report.set_viewport_size({"width": 340, "height": 700})
    mark(report, "round float32 on kernels.py").click()
    expect(report.locator("#detail .failure").first).to_be_visible()
    for selector in ("html", "#detail"):
        assert report.locator(selector).evaluate("box => box.scrollWidth <= box.clientWidth")


def test_changes_are_listed_and_open_their_cells(show):
    lost = [change("lost", f"gone{number}") for number in range(6)]
    changes = [change("broken"), change("fixed", "sum"), *lost]
    page = show(results([cell("fail"), cell(op="sum"), cell(op="pow")], compared_with="old.json", changes=changes))
    expect(page.locator("#changes summary")).to_contain_text(["Newly broken: 1", "No longer checked: 6", "Fixed: 1"])
    page.get_by_role("button", name="Show 2 more").click()
    expect(page.locator("#changes")).to_contain_text("gone5 float32")
    page.get_by_label("Show").select_option("changed")
    expect(page.locator("#matrix .op th")).to_have_text(["add", "sum"])
    page.locator("#changes").get_by_role("button", name="add float32").click()
    expect(page.locator("#detail")).to_contain_text("Newly broken: it is broken")


def test_markup_stays_text(show):
    page = show(markup_everywhere())
    page.locator("#matrix .serious").press("Enter")
    expect(page.locator("#detail-title")).to_contain_text("<b id=injected>")
    page.reload()
    expect(page.locator("#detail .message").first).to_contain_text(r"\x00\x1b[31m")
    expect(page.locator("#injected")).to_have_count(0)


def test_exact_numbers_and_a_script_too_large_to_embed(show):
    exact = {"shown": "[nan, -0.0]", "got": "18446744073709551615", "allowed": "-9007199254740993"}
    page = show(results([cell("fail", failures=[failure(data=os.urandom(200_000), **exact)])]))
    mark(page, "add float32").click()
    expect(page.locator("#detail .facts pre")).to_contain_text(list(exact.values()))
    expect(page.locator("#detail .failure")).to_contain_text("This reproducer is not in the page")
    expect(page.locator("#detail .failure")).to_contain_text("failures/add-float32-value-0123456789.py")


def test_far_cells_are_drawn_when_scrolled_to(show):
    page = show(large(ops=60, backends=6, failing=0))
    expect(mark(page, "op0 int8 on backend0")).to_have_count(1)
    assert page.locator("#matrix .mark").count() < 2000
    page.locator("#scroller").evaluate("box => box.scrollTo(box.scrollWidth, box.scrollHeight)")
    mark(page, "op9 complex128 on backend5").click()
    expect(page.locator("#detail-title")).to_have_text("op9 complex128: pass")


def test_a_joined_column_opens_each_runs_cells_changes_and_reproducers(show):
    made = results([cell(), cell("fail", "sum", run=1)], one_machine=True, changes=[change("broken", "sum", run=1)])
    made.runs[1].seed = "7"
    page = show(made)
    expect(page.locator(".backend")).to_have_count(1)
    for opener in (".worst", "#changes"):
        page.locator(opener).get_by_role("button", name="sum float32").click()
        expect(page.locator("#detail")).to_contain_text("Cases: quick profile, seed 7")
        expect(page.get_by_role("button", name="Copy reproducer")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page).not_to_have_url(re.compile("cell="))
    page.goto(page.url.partition("#")[0] + "#cell=mine:sum:float32:eager")
    expect(page.locator("#detail")).to_contain_text("Newly broken: it is broken")


def test_results_with_no_finite_error_are_counted_and_drawn_past_the_limit(show):
    accuracy = MeasuredAccuracy(
        worst=0.5,
        worst_at="x=1.5 gave 2.0",
        histogram=[90, *[0] * 12, 7],
        by_magnitude=[(0, 0.5, 1), (4, 0.4, 1)],
        non_finite=7,
        non_finite_by_magnitude=[(2, 3), (4, 4)],
    )
    page = show(results([cell("fail", accuracy=accuracy)]))
    mark(page, "add float32").click()
    detail = page.locator("#detail")
    expect(detail).to_contain_text("Worst error: not finite, in 7 wrong results")
    expect(detail).to_contain_text("Worst finite error: 0.5 ULP, where x=1.5")
    expect(detail.locator("path.beyond title")).to_have_text(
        ["From 2^2: no finite error in 3 wrong results", "From 2^4: no finite error in 4 wrong results"]
    )
    expect(detail.locator("rect title")).to_have_text(["correctly rounded: 90", "not finite: 7"])
    expect(detail.locator("rect.beyond")).to_have_count(1)


def test_a_cell_in_which_every_result_is_nan_has_its_count_and_both_plots(show):
    counts = {"non_finite": 9, "non_finite_by_magnitude": [(0, 9)]}
    accuracy = MeasuredAccuracy(worst=0, worst_at="", histogram=[*[0] * 13, 9], by_magnitude=[], **counts)
    page = show(results([cell("fail", accuracy=accuracy)]))
    mark(page, "add float32").click()
    detail = page.locator("#detail")
    expect(detail).to_contain_text("Worst error: not finite, in 9 wrong results")
    expect(detail).not_to_contain_text("0 ULP")
    expect(detail.locator("figure .beyond")).to_have_count(2)


def test_a_replaced_contract_is_shown_for_its_backend_alone(show):
    page = show(results([cell(contract=replacing("add")), cell(backend="other")]))
    mark(page, "on mine, eager: pass, under a declaration").click()
    expect(page.locator("#detail")).to_contain_text("Within 99 ULP.")
    expect(page.locator("#detail")).to_contain_text("ops/loose.yaml replaces the built-in add")
    expect(page.locator("#detail")).not_to_contain_text("Exact.")
    page.keyboard.press("Escape")
    mark(page, "on other").click()
    expect(page.locator("#detail")).to_contain_text("Exact.")
    expect(page.locator("#detail")).not_to_contain_text("loose.yaml")


def test_a_known_cell_shows_that_it_is_inconclusive_and_what_was_dropped(show):
    page = show(results([cell("known", inconclusive=LONG_REASON, declined=30, dropped=4, reason="too long")]))
    mark(page, "add float32").click()
    expect(page.locator("#detail")).to_contain_text(f"Inconclusive: {LONG_REASON}")
    expect(page.locator("#detail")).to_contain_text("Declined: too long")
    expect(page.locator(".counts div").filter(has_text="dropped")).to_have_text("dropped4")


def test_a_cell_shows_what_its_cases_covered(show):
    marked_up = Coverage(pairs=(0, 0), triples=(0, 0), largest={"<b id=injected>": 3})
    page = show(results([covered(), cell(), cell(op="sum", coverage=marked_up)]))
    section = page.locator("#detail section").filter(has=page.get_by_role("heading", name="Coverage"))
    mark(page, "attention float32").click()
    expect(section.locator("dd")).to_have_text(["100% 200 of 200", "71% 710 of 1,000", "4,097", "65,537"])
    expect(section.locator("td")).to_have_text(["0 to 4,095", "50", "100%", "4,096 or more", "9,000", "2%"])
    expect(section).to_contain_text(f"Undecided: {UNDECIDED}")
    page.keyboard.press("Escape")
    mark(page, "sum float32").click()
    expect(section.locator("dt")).to_have_text(["longest <b id=injected>"])
    page.keyboard.press("Escape")
    mark(page, "add float32").click()
    expect(page.locator("#detail-title")).to_contain_text("add float32")
    expect(section).to_have_count(0)


def test_a_change_that_fails_the_gate_is_a_problem_whatever_the_verdict(show):
    cells = [cell("known"), cell(op="pow"), cell(op="sum")]
    page = show(results(cells, changes=[change("broken"), change("narrowed", "pow"), change("fixed", "sum")]))
    page.get_by_label("Show").select_option("problems")
    expect(page.locator("#matrix .op th")).to_have_text(["add", "pow"])
    mark(page, "known, slight, changed, fails the gate").click()
    expect(page.locator("#detail-title")).to_have_text("add float32: known, fails the gate")


def test_results_with_no_cells_say_so(show):
    expect(show(results([])).locator("#empty")).to_have_text("Nothing was checked.")
