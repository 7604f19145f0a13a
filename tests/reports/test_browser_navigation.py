"""Finding one's way in report.html, in Chromium: Back, links, filters, and windows of each width."""

import re

import pytest
from browsers import mark
from opconform.spec.dtypes import DTYPES
from playwright.sync_api import expect
from report_samples import cell, results, three_backends

pytestmark = [pytest.mark.browser, pytest.mark.xdist_group("browser")]
ALL_OPS = ["add", "exp", "log", "round"]


def ops(page):
    return page.locator("#matrix .op th")


def test_back_closes_a_cell_then_undoes_each_filter_and_forward_redoes_them(show):
    page = show(three_backends())
    page.get_by_label("Search ops").press_sequentially("ro")
    page.get_by_label("Severity").select_option("edge")
    page.get_by_label("Theme").select_option("dark")
    mark(page, "round float32 on mine").click()
    expect(page.locator("#detail")).to_be_visible()
    page.go_back()
    expect(page.locator("#detail")).to_be_hidden()
    expect(mark(page, "round float32 on mine")).to_be_focused()
    page.go_back()
    expect(page.get_by_label("Severity")).to_have_value("")
    expect(ops(page)).to_have_text(["round"])
    page.go_back()
    expect(ops(page)).to_have_text(ALL_OPS)
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    for _ in range(3):
        page.go_forward()
    expect(page.locator("#detail-title")).to_have_text("round float32: edge failure")


def test_cells_that_were_closed_leave_no_steps_behind(show):
    page = show(three_backends())
    page.get_by_label("Show").select_option("fail")
    mark(page, "exp float32 on mine").click()
    page.locator("#detail").get_by_role("button", name="exp float16").click()
    expect(page.locator("#detail-title")).to_contain_text("exp float16")
    # The next cell opens before the browser has gone back from this one.
    page.evaluate("['#detail header button', '#matrix .edge'].forEach((each) => document.querySelector(each).click())")
    expect(page).to_have_url(re.compile("cell=mine%3Around"))
    expect(page.locator("#detail-title")).to_contain_text("round float32")
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile("#show=fail$"))
    page.go_back()
    expect(page.get_by_label("Show")).to_have_value("")


def test_a_link_opens_on_its_result(show):
    page = show(three_backends(), "#severity=edge&backend=mine&backend=other")
    expect(page.locator("#matrix .mark")).to_have_text(["◇", "K"])
    expect(page.locator("#matrix .edge")).to_be_in_viewport()
    expect(page.locator("#link-notice")).to_be_hidden()
    page.goto("about:blank")
    show(three_backends(), "#cell=mine:exp:float32:eager&failure=2")
    expect(page.locator("#detail .failure[open] .right")).to_have_text("1e-40")
    page.get_by_role("button", name="Close").click()
    expect(page).to_have_url(re.compile("report.html#?$"))
    expect(mark(page, "exp float32 on mine")).to_be_focused()
    expect(mark(page, "exp float32 on mine")).to_be_in_viewport()


def test_a_link_says_what_the_report_lacks_and_keeps_the_rest(show):
    page = show(three_backends(), "#backend=gone&show=constructor&dtype=float16&cell=mine:tan:float32:eager")
    notice = page.get_by_role("alert")
    expect(notice).to_contain_text("no backend “gone” and no filter “constructor” and no cell “mine:tan:float32:eager”")
    expect(notice).to_be_in_viewport()
    expect(ops(page)).to_have_text(["exp"])
    expect(page.locator("#detail")).to_be_hidden()
    page.get_by_role("button", name="Clear").click()
    expect(notice).to_be_hidden()


def test_the_chosen_backends_are_compared_where_both_were_checked(show):
    page = show(three_backends(), "#show=differences")
    expect(ops(page)).to_have_text(["add", "exp"])
    page.get_by_role("checkbox", name="mine").check()
    expect(page.locator("#empty")).to_have_text("It takes two backends to compare.")
    page.get_by_role("checkbox", name="other").check()
    # Not `log`, which one declined, nor `round`, where both have the failure and one knows of it.
    expect(page.locator("#matrix .mark")).to_have_text(["✕", "✕", "✓", "✓"])
    expect(page.locator("#shown")).to_have_text("They differ in 2 of the 4 cells that two or more checked")
    page.get_by_label("Severity").select_option("serious")
    expect(page.locator("#matrix .mark")).to_have_count(4)
    page.get_by_label("Severity").select_option("slight")
    expect(page.locator("#empty")).to_have_text("No difference involves a failure that is slight.")


def test_modes_of_one_backend_are_not_compared_with_each_other(show):
    cells = [cell(), cell("fail", mode="fused"), cell(backend="other"), cell("fail", "sum", backend="other")]
    expect(show(results(cells), "#show=differences").locator("#empty")).to_contain_text("These backends agree")


def test_a_filter_leaves_out_the_columns_with_no_match_so_that_a_phone_shows_the_failure(show, page):
    page.set_viewport_size({"width": 390, "height": 844})
    dtypes = ("int8", "int32", "float16", "float32", "complex128")
    cells = [cell(backend=backend, dtype=dtype) for backend in "abc" for dtype in dtypes]
    cells[-1] = cell("crash", backend="c", dtype="complex128")
    show(results(cells), "#show=problems")
    expect(page.locator("#matrix .lane")).to_have_text(["c eager"])
    expect(page.locator("thead .strip > *")).to_have_text(["complex128"])
    expect(page.locator("#matrix .crash")).to_be_in_viewport(ratio=1)


def test_rare_dtypes_are_left_out_until_they_fail_or_are_asked_for(show):
    casts = [cell("fail" if dtype == "int4" else "pass", "astype", dtype=dtype) for dtype in DTYPES]
    page = show(results([*casts, cell(op="invert", dtype="bool"), *(cell(op=f"op{n}") for n in range(50))]))
    expect(page.locator("thead .strip > *")).to_have_text(["bool", "float32", "int4"])
    expect(page.locator("#folded")).to_contain_text(f"{len(DTYPES) - 3} dtypes")
    page.get_by_label("Search ops").fill("astype")
    expect(page.locator("#matrix .mark")).to_have_count(len(DTYPES))
    expect(page.locator("#folded")).to_be_hidden()


@pytest.mark.parametrize("width", [390, 1920])
def test_no_name_is_cut_off_or_tiny(show, page, width):
    page.set_viewport_size({"width": width, "height": 900})
    op, backends = "scaled_dot_product_attention_backward", ("array-api:array_api_strict", "onnxruntime")
    dtypes = ("float8_e4m3fn", "bfloat16")
    show(results([cell(op=op, backend=b, dtype=d, mode="low_precision") for b in backends for d in dtypes]))
    faults = page.locator("#matrix").evaluate("""(table) => {
        const names = [...table.querySelectorAll(".lane, thead .strip > *, .op th")];
        const isFine = (name) => {
            const range = new Range(), box = name.closest("th").getBoundingClientRect();
            range.selectNodeContents(name);
            const text = range.getBoundingClientRect();
            const fits = ["left", "top"].every((side) => text[side] >= box[side] - 1) &&
                ["right", "bottom"].every((side) => text[side] <= box[side] + 1);
            return fits && parseFloat(getComputedStyle(name).fontSize) >= 12;
        };
        return [names.length > 4, names.filter((name) => !isFine(name)).map((name) => name.textContent)];
    }""")
    assert faults == [True, []]
    assert page.locator("html").evaluate("box => box.scrollWidth <= box.clientWidth")
