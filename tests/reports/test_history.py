"""When a serious failure appeared and was fixed, from folders as people keep them."""

import json
import os
import shutil
from pathlib import Path

import pytest
from history_samples import broken, on_day, save, shard
from msgspec.structs import replace
from opconform.conformance.results.merge import merge
from opconform.conformance.results.model import Sweep
from opconform.reports.history.folder import Found, add_record, read_folder
from opconform.reports.history.points import newest, points_of
from opconform.reports.history.records import records_of
from opconform.reports.history.section import render_history
from opconform.reports.history.timeline import series_of
from opconform.reports.html.page import render_html
from playwright.sync_api import expect, sync_playwright
from report_samples import MARKUP, cell, markup_everywhere

FORMAT_1 = Path(__file__).parents[1] / "format1"


def points(*runs):
    return points_of([Found(record, f"r{at}") for at, made in enumerate(runs) for record in records_of(made)])


def section(*runs):
    found = points(*runs)
    return render_history(found, series_of(found))


def story(*runs):
    """Of the first backend: each failure's check, the run where it appeared, and that where it was fixed."""
    episodes = series_of(points(*runs))[0].episodes
    return [(x.failure.check, x.first.point.number, x.end.number if x.is_fixed else None) for x in episodes]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_failure_appears_is_fixed_and_comes_back():
    cells = cell(), broken(), broken(), cell(), broken(), broken(severity="edge")
    runs = [on_day(day, each, cell(op="sum")) for day, each in enumerate(cells)]
    assert story(*runs[:5]) == story(*runs[4::-1]) == [("value", 2, 4), ("value", 5, None)]
    (series,) = series_of(points(*runs))
    assert [(x.passed, x.checked, x.serious) for x in series.samples] == [
        *((2, 2, 0), (1, 2, 1), (1, 2, 1), (2, 2, 0), (1, 2, 1), (1, 2, 0))
    ]


SWEPT = [Sweep(kernel="add", operands={"x": "float32"}, inputs=1, planned=1, blocks=[0])]
NO_LOOK = {
    "another op": on_day(1, cell(op="sum"), ops=["sum"]),
    "another dtype": on_day(1, cell(dtype="float16"), dtypes=["float16"]),
    "another mode": on_day(1, cell(mode="fused"), modes=["fused"]),
    "another backend": on_day(1, cell(backend="other")),
    "a missing shard": shard(1, 2, cell(op="sum")),
    "an interrupted run": on_day(1, cell(op="sum"), planned=2, interrupted=True),
    "a cell that the time cut short": on_day(1, cell(is_cut_short=True), minutes=1),
    "an unavailable backend": on_day(1, cell("unavailable"), error="no GPU"),
    "an unsupported cell": on_day(1, cell("unsupported")),
    "an inconclusive cell": on_day(1, cell("inconclusive")),
    "an accepted inconclusive cell": on_day(1, cell("known", failures=[], accepted_because="later")),
    "a crash that hides it": on_day(1, broken(check="crash")),
    "an exception that hides it": on_day(1, broken(check="raised")),
    "other settings": on_day(1, cell(), settings={"allows": "fast_math"}),
    "a sweep": on_day(1, cell(sweeps=SWEPT), profile="sweep"),
    "another seed on the same code": on_day(1, cell(), seed="7", code="day 0"),
    "another machine with the same code": on_day(1, cell(), machine="other", code="day 0"),
}


@pytest.mark.parametrize("name", NO_LOOK)
def test_a_run_that_could_not_show_a_failure_does_not_end_it(name):
    runs = on_day(0, broken()), NO_LOOK[name], on_day(2, broken()), on_day(3, cell())
    assert story(*runs)[0] == ("value", 1, 4)
    assert series_of(points(*runs[:2]))[0].samples[-1].serious >= 1


@pytest.mark.parametrize("effort", [{"profile": "thorough"}, {"invalid": True}, {"large": True}, {"shapes": [(9,)]}])
def test_only_a_run_that_looks_as_hard_fixes_a_failure(effort):
    runs = on_day(0, broken(), **effort), on_day(1, cell()), on_day(2, cell(), **effort)
    assert story(*runs) == [("value", 1, 3)]
    assert story(runs[0], on_day(1, broken()), on_day(2, cell())) == [("value", 1, 3)]


def test_what_a_timed_run_found_needs_as_many_cases_to_be_fixed():
    later = on_day(1, cell(cases=200)), on_day(2, cell(cases=700), minutes=1), on_day(3, cell(cases=900), minutes=1)
    assert story(on_day(0, broken(cases=800), minutes=5), *later) == [("value", 1, 4)]


def test_another_gpu_is_another_line():
    runs = on_day(0, broken()), on_day(1, cell()), on_day(2, cell("unavailable"), error="no GPU")
    for made, gpu in zip(runs, ("A100", "H100"), strict=False):
        made.runs[0].backends[0].versions["gpu"] = gpu
    assert [(x.gpu, [s.serious for s in x.samples]) for x in series_of(points(*runs))] == [
        *(("A100", [1]), ("H100", [0, 0]))
    ]


@pytest.mark.parametrize(
    ("later", "words"),
    [
        (cell(kernels=[{"name": "add", "allows": ["fast_math"]}]), "its declaration or spec changed"),
        (cell(kernels=[{"name": "add2"}]), "the kernel was removed or renamed"),
        (cell(declined=1), "the kernel declines more cases"),
        (broken(severity="slight"), "it is now slight"),
    ],
)
def test_a_failure_that_is_dodged_is_gone_but_not_fixed(later, words):
    runs = on_day(0, broken()), on_day(1, later)
    html = section(*runs).html
    assert (story(*runs), words in html, "gone in <b>run 2" in html) == ([("value", 1, None)], True, True)


def test_a_fix_is_one_beside_a_milder_failure_that_stays():
    mild = broken(severity="edge")
    both = broken()
    both.failures += mild.failures
    assert story(on_day(0, both), on_day(1, mild)) == [("value", 1, 2)]


def test_a_fix_under_another_seed_says_so():
    html = section(on_day(0, broken()), on_day(1, cell(), seed="7")).html
    assert ("fixed in <b>run 2" in html, "with another seed" in html) == (True, True)


def test_shards_join_the_nearest_in_time_that_ran_the_same_code():
    same = {"code": "same"}
    nights = [shard(0, 1, cell(), **same), shard(1, 2, cell(op="sum"), **same), shard(1.01, 1, broken(), **same)]
    at_once = [shard(2 + at / 100, 1 + at // 2, cell(op=f"op{at // 2}"), code=code) for at, code in enumerate("abab")]
    found = points(*nights, *at_once)
    assert [sorted(part.name for part in point.parts) for point in found] == [
        *(["r0"], ["r1", "r2"], ["r3", "r5"], ["r4", "r6"])
    ]
    assert [(x.checked, x.remark) for x in series_of(found)[0].samples[:2]] == [(1, "lacks 1 of 2 shards"), (2, "")]


def test_a_folder_as_people_keep_it(tmp_path):
    shards = shard(2.001, 1, broken()), shard(2, 2, cell(op="sum"))
    third = on_day(3, cell(), cell(op="sum"))
    files = {
        "2025-01-01.json": on_day(0, cell()),
        "ci/9/opconform-out/results.json": on_day(1, cell()),
        "ci/10/shard-1/results.json": shards[0],
        "ci/10/shard-2/results.json": shards[1],
        "ci/10/opconform-out/results.json": merge(shards),
        "ci/11/results.json": third,
        ".trash/results.json": on_day(9, cell()),
    }
    save(tmp_path, files)
    add_record(tmp_path / "records", "eleven", records_of(third))
    shutil.copytree(FORMAT_1, tmp_path / "old")
    (tmp_path / "latest").symlink_to("ci/11")
    (tmp_path / "ci/loop").symlink_to(tmp_path)
    (tmp_path / "sorted.json").write_text(
        json.dumps(json.loads((tmp_path / "2025-01-01.json").read_text()), sort_keys=True)
    )
    others = {"notes.txt": "", "a.json": "[1]", "b.json": "{// c\n}", "bench/results.json": '{"runs": 3}', "x.zip": ""}
    for name, text in others.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    found = read_folder(tmp_path)
    assert (found.damaged, "x.zip" in found.notes[0]) == ([], True)
    assert [point.name for point in points_of(found.found)] == ["2025-01-01", "ci/9", "ci/10", "ci/11", "old"]
    assert series_of(points_of(found.found))[1].samples[0].serious


DAMAGE = {
    "cut short": (lambda text: text[:900], "not a whole JSON file"),
    "empty": (lambda text: "", "not a whole JSON file"),
    "badly merged": (lambda text: f"<<<<<<< HEAD\n{text}", "not a whole JSON file"),
    "a wrong field": (lambda text: text.replace('"machine":', '"engine":'), "missing required field `machine`"),
    "no time": (lambda text: text.replace("2025-01-01T", "noon "), "which is no time"),
    "a later format": (lambda text: text.replace('"format": 1', '"format": 2'), "a newer opconform"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damaged_results_and_records_are_named(tmp_path, name):
    spoil, words = DAMAGE[name]
    save(tmp_path, {"a.json": on_day(0, broken())})
    for file in (tmp_path / "a.json", add_record(tmp_path, "b", records_of(on_day(0, broken())))):
        file.write_text(spoil(file.read_text())[: 300 if name == "cut short" else None])
    found = read_folder(tmp_path)
    assert (found.found, [words in each and str(tmp_path) in each for each in found.damaged]) == ([], [True, True])


def test_a_record_with_spoilt_cells_is_named(tmp_path):
    (record,) = records_of(on_day(0, broken()))
    add_record(tmp_path, "a", [replace(record, findings=[replace(record.findings[0], cells="AAAA")])])
    assert "its list of cells cannot be read" in read_folder(tmp_path).damaged[0]


def test_report_draws_the_history_and_adds_only_its_record(project):
    kept = project.folder / "kept"
    save(kept, {"one/results.json": on_day(0, cell()), "v3.json": on_day(1, broken())})
    project.write("kept/cut/results.json", '{"format": 1, "runs": [')
    save(project.folder, {"new/results.json": on_day(2, cell())})
    before = contents(kept)
    for _ in range(2):
        outcome = project("report", "new", "--history", kept, "--record", "v3")
        assert (outcome.status, "3 runs since 2025-01-01. Serious failures in this one: 1 fixed" in outcome.text) == (
            0,
            True,
        )
    assert f"Left out of the history: {kept}/cut/results.json is not a whole JSON" in outcome.text
    assert contents(kept) == before | {kept / "v3-2.json": (kept / "v3-2.json").read_bytes()}
    page = (outcome.out / "report.html").read_text()
    assert ("fixed in <b>run 3</b> (this one)" in page, "cut/results.json" in page, str(kept) in page) == (
        True,
        True,
        False,
    )


def test_a_folder_with_no_results_of_its_own_stands_for_each_backends_newest(project):
    runs = on_day(0, broken()), on_day(1, cell(backend="other")), shard(2, 1, cell()), shard(2, 2, cell(op="sum"))
    save(project.folder / "kept", {f"{at}.json": made for at, made in enumerate(runs)})
    outcome = project("report", "kept")
    assert (outcome.status, [each["backend"] for each in outcome.results["cells"]]) == (0, ["other", "mine", "mine"])
    assert "fixed in <b>run 3" in (outcome.out / "report.html").read_text()
    project.write("kept/4.json", "")
    outcome = project("report", "kept")
    assert (outcome.status, "4.json is not a whole JSON file" in outcome.text) == (2, True)


@pytest.mark.parametrize(
    ("later", "adds_up"),
    [
        (on_day(1, cell(op="sum"), code="day 0"), True),
        (on_day(1, cell(), code="day 0", machine="other"), True),
        (on_day(1, cell(), code="day 0", settings={"block": "8"}), True),
        (on_day(1, cell(), code="day 0"), False),
        (on_day(1, cell(op="sum")), False),
        (on_day(1, cell("unavailable"), code="day 0", error="no GPU"), False),
    ],
)
def test_the_jobs_of_a_matrix_are_all_the_newest(later, adds_up):
    runs = on_day(0, broken()), later
    found = [Found(records_of(made)[0], str(at), Path(str(at))) for at, made in enumerate(runs)]
    assert [each.name for each in newest(points_of(found))] == (["0", "1"] if adds_up else ["1"])


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("new --history kept --out kept/old", "which holds run 1 of the history"),
        ("kept --out kept/old", "which holds run 1 of the history"),
        ("kept --out kept", "choose another --out"),
        ("new --history absent", "there is no absent"),
        ("new --record a", "goes with --history"),
        ("new --history kept --record old/results", "cannot name a record"),
        ("empty", "there are no results in empty"),
    ],
)
def test_a_mistake_is_refused_and_changes_no_file(project, words, error):
    names = "kept/old/results.json", "kept/later.json", "new/results.json"
    save(project.folder, {name: on_day(day, cell()) for day, name in enumerate(names)})
    project.write("empty/notes.txt", "")
    before, outcome = contents(project.folder), project("report", *words.split())
    assert (outcome.status, error in outcome.text, contents(project.folder)) == (2, True, before)


def test_report_fails_on_what_the_runs_did_unless_told_otherwise(project):
    save(project.folder, {"a.json": replace(on_day(0, broken(severity="edge")), fail_on="serious")})
    assert (project("report", "a.json").status, project("report", "a.json", "--fail-on", "edge").status) == (0, 1)
    project.write("pyproject.toml", '[tool.opconform]\nfail-on = "edge"')
    assert project("report", "a.json").status == 1


def test_hundreds_of_runs_make_a_small_section():
    runs = [
        on_day(day, *(broken(f"op{n}") if day // 20 == n else cell(op=f"op{n}") for n in range(25)))
        for day in range(500)
    ]
    html = section(*runs).html
    assert (html.count("fixed in <b>"), len(html) < 50_000) == (24, True)


def test_users_text_is_escaped():
    made = markup_everywhere()
    made.runs[0].started = "2025-01-01"
    made.cells[0].failures[0].severity = "serious"
    found = points_of([Found(record, MARKUP) for record in records_of(made)])
    html = render_history(found, series_of(found), [MARKUP]).html
    assert ("<b id=injected>" in html, "&lt;b id=injected&gt;" in html, "\x1b" in html) == (False, True, False)


@pytest.mark.browser
def test_the_history_fits_a_phone_with_no_script(tmp_path):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    op = "scaled_dot_product_attention_backward"
    runs = on_day(0, cell(op=op)), on_day(1, broken(op)), on_day(2, cell(), ops=["add"]), on_day(3, cell(op=op))
    (file := tmp_path / "report.html").write_text(render_html(runs[-1], *section(*runs)), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 390, "height": 800}, java_script_enabled=False)
        page.goto(file.as_uri())
        history = page.get_by_role("region", name="History")
        expect(history.get_by_role("row").filter(has_text=op)).to_contain_text("fixed in run 4")
        chart = history.get_by_role("img", name="Serious failures, mine: 0 serious failures after run 4, and at most 1")
        appeared, fixed = (chart.locator(f".history-{kind} path").bounding_box() for kind in ("appeared", "fixed"))
        assert (appeared["x"] < fixed["x"] < 390, appeared["y"] < fixed["y"]) == (True, True)
        boxes = [each.bounding_box() for each in history.locator("text, table:visible").all()]
        assert all(box["x"] >= 0 and box["x"] + box["width"] <= 390 and box["height"] >= 12 for box in boxes)
