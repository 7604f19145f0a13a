"""A column's two figures, and which runs join into one column."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from opconform.conformance.results.model import read_results
from opconform.reports.columns import columns_of
from opconform.reports.html.page import render_html
from opconform.reports.junit import render_junit
from opconform.reports.markdown import render_markdown
from opconform.reports.wording import percent
from opconform.spec.loading.registry import builtin_specs
from report_samples import cell, change, results, unpacked

GOOD = """
def add(x, y):
    return x + y

def softmax(x, axis):
    p = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return p / p.sum(axis, keepdims=True)
"""


def labels(made):
    return [column.label for column in columns_of(made)]


def two_runs(**fields):
    return results([cell(), cell("fail", "sum", run=1)], one_machine=True, **fields)


@pytest.mark.slow
def test_a_file_whose_kernels_all_pass_scores_100_in_one_column_however_it_is_run(project):
    project.kernels(GOOD)
    whole = project.check("-j", "1")
    for op in ("add", "softmax"):
        project.check("-j", "1", "--op", op, "--out", op)
    joined = project("report", "add", "softmax", "--out", "joined")
    for outcome in (whole, joined):
        assert outcome.status == 0, outcome.text
        page = (outcome.out / "report.html").read_text("utf-8")
        assert page.count('<article class="backend">') == 1 and "<strong>100%</strong>" in page
        assert "| `kernels.py` | 2 |" in (outcome.out / "summary.md").read_text("utf-8")
        assert [suite.get("name") for suite in ElementTree.parse(outcome.out / "junit.xml").getroot()] == ["kernels.py"]


def test_the_catalogue_is_every_built_in_op_in_each_of_its_dtypes():
    cells = [cell(), cell(mode="graph"), cell("fail", dtype="int8"), cell("unsupported", "sum")]
    (column,) = columns_of(results(cells))
    specs = builtin_specs()
    assert column.score == (2, 3, 2, sum(len(spec.dtypes) for spec in specs.values()), 1, len(specs))


def test_a_users_op_is_in_the_catalogue_of_its_own_backend_alone():
    (alone,) = columns_of(results([cell()]))
    made = results([cell(), cell(op="my_op", backend="other"), cell(op="sum", backend="other", mode="fused")])
    made.ops["my_op"].contract = {"float16": "Exact.", "float32": "Exact."}
    mine, other = columns_of(made)
    assert mine.score == alone.score
    assert (other.score.catalogue, other.score.catalogue_ops) == (mine.score.catalogue + 2, len(builtin_specs()) + 1)


def test_all_three_reports_give_both_figures():
    made = results([cell(), cell("known", "sum"), cell("inconclusive", "pow"), cell("unsupported", "exp")])
    score = columns_of(made)[0].score
    share, catalogue = percent(3, score.catalogue), score.catalogue
    assert f"| 33.3% | {share} (3 of {catalogue:,}) |" in render_markdown(made)
    assert f"<strong>{share}</strong> <span>of the catalogue" in render_html(made)
    junit = render_junit(made)
    assert 'pass" value="1 of 3"' in junit and f'covered" value="3 of {catalogue}"' in junit


def test_a_share_is_neither_all_nor_nothing_by_rounding():
    assert [percent(part, 5000) for part in (0, 1, 4999, 5000)] == ["0%", "<0.1%", "99.9%", "100%"]


@pytest.mark.parametrize("other", [{"op": "sum"}, {"dtype": "int8"}, {"mode": "fused"}])
def test_runs_over_different_cells_join(other):
    assert labels(results([cell(), cell(run=1, **other)], one_machine=True)) == ["mine"]


@pytest.mark.parametrize(
    ("field", "first", "second"),
    [
        ("settings", {"threads": "1"}, {"threads": "2"}),
        ("versions", {"numpy": "2.0"}, {"numpy": "2.1"}),
        ("code", {"kernels.py": "aa"}, {"kernels.py": "bb"}),
        ("origin", {"file": "a/kernels.py"}, {"file": "b/kernels.py"}),
        ("error", "", "no driver"),
    ],
)
def test_runs_of_different_code_or_settings_stay_apart(field, first, second):
    made = two_runs()
    for run, value in zip(made.runs, (first, second), strict=True):
        setattr(run.backends[0], field, value)
    assert labels(made) == ["mine (run 1)", "mine (run 2)"]


def test_two_checkouts_of_the_same_code_join_and_keep_their_own_reproducers():
    made = two_runs()
    for run, folder in zip(made.runs, ("first", "second"), strict=True):
        run.backends[0].origin, run.backends[0].code = {"folder": f"/{folder}"}, {"kernels.py": "aa"}
    assert labels(made) == ["mine"]
    (script,) = unpacked(render_html(made), "scripts")["scripts"].values()
    assert "/second" in script


def test_a_run_joins_only_if_it_agrees_with_every_run_of_the_column():
    made = results([cell(), cell(op="sum", run=1), cell(op="sum", run=2), cell(op="pow", run=3)], one_machine=True)
    made.runs[3].machine = "another"
    assert labels(made) == ["mine (runs 1, 2)", "mine (run 3)", "mine (run 4)"]


def test_a_change_in_a_later_run_lands_on_its_cell_in_the_joined_column():
    made = results([cell(), cell(op="sum", run=1)], one_machine=True, changes=[change("narrowed", "sum", run=1)])
    (suite,) = ElementTree.fromstring(render_junit(made).encode())
    assert suite.get("tests") == "2" and suite.find("testcase[failure]").get("name") == "sum[float32-eager]"
    assert "`sum float32` on `mine`: `it is narrowed`" in render_markdown(made)
    assert [each["place"] for each in unpacked(render_html(made), "grid")["changes"]] == [1]


def test_a_joined_column_gives_each_runs_profile_and_seed_if_they_differ():
    made = two_runs()
    assert "differ in profile" not in render_markdown(made) and "in 2 runs" in render_html(made)
    made.runs[1].profile, made.runs[1].seed, made.runs[1].ops = "deep", "7", ["sum"]
    made.runs[1].backends[0].versions |= {"scipy": "1.17"}
    page = render_html(made)
    assert "deep profile, seed 7 for 1 cell (sum)" in page and "quick profile" in page and "scipy 1.17" in page
    assert "`deep profile, seed 7` for `1 cell (sum)`" in render_markdown(made)
    profiles = ElementTree.fromstring(render_junit(made).encode()).iterfind(".//property[@name='profile']")
    assert [each.get("value") for each in profiles] == ["quick, deep", "deep", "quick"]


def test_results_of_format_1_are_scored():
    made = read_results(Path(__file__).parents[1] / "format1/results.json")
    checked = sum(each.verdict not in ("unsupported", "unavailable") for each in made.cells)
    assert sum(column.score.checked for column in columns_of(made)) == checked > 0
    assert all("catalogue" in render(made) for render in (render_html, render_junit, render_markdown))
