"""The main path through report.html, in headless Firefox."""

import pytest
from browsers import eventually, firefox
from opconform.reports.html.glossary import TERMS
from opconform.reports.html.page import render_html
from report_samples import three_backends

ESCAPE = "\ue00c"


@pytest.mark.browser
def test_from_the_worst_bug_to_its_cell_a_comparison_back_and_a_shared_link(tmp_path):
    report = tmp_path / "report.html"
    report.write_text(render_html(three_backends()), encoding="utf-8")
    (tmp_path / "profile").mkdir()
    with firefox(tmp_path / "profile") as browser:
        browser.send("Navigate", url=report.as_uri())
        browser.expect("#overview :is(.got, .right)", ["nan", "1.0"])
        browser.click("#overview-title .term")
        browser.expect("#meaning", [TERMS["causes?"]])

        browser.click("#overview h3 .link")
        browser.expect("#detail-title", ["exp float32: serious failure"])
        browser.expect("#detail .failure[open] .got", ["nan"])
        browser.type("#detail header button", ESCAPE)
        eventually(lambda: "cell=" not in browser.value_of("location.hash"))

        browser.click("[name=show] [value=differences]")
        browser.expect("#matrix .op th", ["add", "exp"])
        browser.click("#matrix .pass")
        browser.expect("#detail-title", ["add float32: pass"])
        browser.send("Back")
        browser.expect("#detail-title", [])
        browser.send("Back")
        browser.expect("#matrix .op th", ["add", "exp", "log", "round"])

        browser.send("Navigate", url="about:blank")
        browser.send("Navigate", url=f"{report.as_uri()}#severity=edge&backend=mine&cell=mine:round:float32:eager")
        browser.expect("#detail-title", ["round float32: edge failure"])
        browser.click("#detail header button")
        browser.expect("#matrix .mark", ["◇"])
