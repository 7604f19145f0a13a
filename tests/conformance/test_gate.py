import json
import shutil
import socket
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest
from project import QUICK, Project

NEGATIVE = "def negative(x): return -x\n"
SLIGHTLY_OFF = "def sqrt(x): return np.where(x == 2, np.float32(1.4142137), np.sqrt(x))\n"
ACCEPT = ("--baseline", "known.json", "--update-baseline", "--reason", "table is 1 ULP off")
GATE = ("--baseline", "known.json")


@pytest.fixture(scope="module")
def accepted(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("accepted"))
    project.kernels(NEGATIVE + SLIGHTLY_OFF)
    assert project.check(*ACCEPT).status == 0
    return project.folder


@pytest.fixture
def gated(project, accepted):
    shutil.copytree(accepted, project.folder, dirs_exist_ok=True)
    return project


def entries(project):
    return {entry["op"]: entry for entry in json.loads((project.folder / "known.json").read_text())["baseline"]}


def test_the_whole_story(gated):
    written = (gated.folder / "known.json").read_text()
    (failure,) = entries(gated)["sqrt"]["failures"]
    assert (failure["known"], failure["calls"][0]["inputs"][0]["shown"]) == ("table is 1 ULP off", "[2.0]")
    green = gated.check(*GATE)
    assert (green.status, green.verdicts) == (0, {("negative", "float32"): "pass", ("sqrt", "float32"): "known"})
    assert green.results["cells"][1]["cases"] == entries(gated)["sqrt"]["cases"]

    gated.kernels(NEGATIVE.replace("-x", "0 - x") + SLIGHTLY_OFF)
    red = gated.check(*GATE, GITHUB_STEP_SUMMARY=str(gated.folder / "step.md"))
    assert (red.status, red.changes) == (1, {("negative", "broken")})
    assert ET.parse(red.out / "junit.xml").find(".//failure") is not None
    assert "negative" in (gated.folder / "step.md").read_text()

    gated.kernels(NEGATIVE + SLIGHTLY_OFF)
    assert gated.check(*GATE).status == 0
    assert gated.check(*ACCEPT[:-1], "another reason").status == 0
    assert (gated.folder / "known.json").read_text() == written

    gated.kernels(NEGATIVE + "sqrt = np.sqrt")
    fixed = gated.check(*GATE)
    assert (fixed.status, fixed.changes, "no longer fails" in fixed.text) == (0, {("sqrt", "fixed")}, True)


DECLINE = "def negative(x):\n    if {}: raise NotImplementedError\n    return -x\n"


@pytest.mark.parametrize(
    ("text", "change"),
    [
        (NEGATIVE + SLIGHTLY_OFF.replace("1.4142137", "7"), ("sqrt", "broken")),
        (SLIGHTLY_OFF, ("negative", "lost")),
        (DECLINE.format("True") + SLIGHTLY_OFF, ("negative", "lost")),
        (DECLINE.format("x.size") + SLIGHTLY_OFF, ("negative", "lost")),
        (DECLINE.format("x.ndim == 6") + SLIGHTLY_OFF, ("negative", "narrowed")),
        (NEGATIVE + SLIGHTLY_OFF + "ALLOWS = ['flush_subnormals']", ("negative", "narrowed")),
        (NEGATIVE + SLIGHTLY_OFF + "KERNELS = {'sqrt': {'ulp': {'sqrt': 2}}}", ("sqrt", "narrowed")),
        (NEGATIVE + SLIGHTLY_OFF + "KERNELS = {'negative': {'dtypes': ['int8']}}", ("negative", "lost")),
        *(
            (NEGATIVE + SLIGHTLY_OFF + f"KERNELS = {{'negative': {limit}}}", ("negative", "narrowed"))
            for limit in ({"ranks": [1]}, {"contiguous": True}, {"multiple_of": 2}, {"max_length": 10**6})
        ),
    ],
)
def test_what_turns_the_gate_red(gated, text, change):
    gated.kernels(text)
    outcome = gated.check(*GATE)
    assert (outcome.status, change in outcome.changes) == (1, True), outcome.text


def test_neither_another_seed_nor_a_new_file_name_hides_narrowing(gated):
    gated.kernels(DECLINE.format("x.size > 20000") + SLIGHTLY_OFF)
    assert ("negative", "narrowed") in gated.check(*GATE, "--seed", "1").changes
    (gated.folder / "kernels.py").rename(gated.folder / "renamed.py")
    assert gated("run", "-b", "renamed.py", *QUICK, *GATE).changes == {("negative", "narrowed")}


def test_widening_a_declaration_is_green(project):
    project.kernels(NEGATIVE + "KERNELS = {'negative': {'ranks': [1], 'multiple_of': 4, 'allows': ['fast_math']}}")
    project.check(*ACCEPT)
    project.kernels(NEGATIVE + "KERNELS = {'negative': {'ranks': [1, 2], 'multiple_of': 2}}")
    assert project.check(*GATE).status == 0


def test_a_filtered_run_neither_judges_nor_erases_the_rest(gated):
    before = entries(gated)["sqrt"]
    gated.kernels(NEGATIVE)
    assert gated.check(*GATE, "--op", "neg*").status == 0
    assert gated.check(*ACCEPT, "--op", "neg*").status == 0
    assert gated("run", "-b", "numpy", "--op", "floor", *QUICK, *ACCEPT).status == 0
    gated.kernels("import no_such_module")
    assert gated.check(*ACCEPT).status == 3
    assert entries(gated)["sqrt"] == before
    gated.kernels(NEGATIVE)
    assert gated.check(*ACCEPT).status == 0
    assert set(entries(gated)) == {"negative", "floor"}


@pytest.mark.slow
def test_a_known_crash_does_not_cut_the_cell_short(project):
    crashing = "import os\ndef negative(x): return os.abort() if x.size == 0 else {}"
    project.kernels(crashing.format("-x"))
    assert (project.check(*ACCEPT).status, project.check(*GATE).status) == (0, 0)
    project.kernels(crashing.format("x + 0 if x.size > 60000 else -x"))
    assert project.check(*GATE).changes >= {("negative", "broken")}


def test_a_race_is_an_intermittent_failure_that_can_be_known(project):
    project.kernels("import random\ndef negative(x): return -x * np.float32(1 + (random.random() < 0.3))")
    outcome = project.check()
    assert outcome.status == 1
    assert any(failure.get("intermittent") for failure in outcome.failures)
    assert "intermittent" in outcome.text
    assert (project.check(*ACCEPT).status, project.check(*GATE).status) == (0, 0)


def test_settings_come_from_pyproject_in_any_subfolder(gated):
    gated.write(
        "pyproject.toml",
        '[tool.opconform]\nbackends = ["kernels.py"]\ndtype = "fp32"\nprofile = "quick"\nbaseline = "known.json"\n',
    )
    (gated.folder / "sub").mkdir()
    below = Project(gated.folder / "sub")
    assert below("run").verdicts == {("negative", "float32"): "pass", ("sqrt", "float32"): "known"}
    assert list(below("run", "--dtype", "int8").verdicts) == [("negative", "int8")]
    gated.write("pyproject.toml", "[tool.opconform]\nprofil = 'quick'\n")
    outcome = below("run")
    assert (outcome.status, "did you mean 'profile'" in outcome.text) == (2, True)


def essence(outcome):
    cells = sorted(outcome.results["cells"], key=lambda cell: (cell["op"], cell["dtype"]))
    return [{key: value for key, value in cell.items() if key != "seconds"} for cell in cells]


@pytest.mark.slow
def test_jobs_and_shards_change_nothing_and_a_missing_shard_shows(project):
    project.kernels(NEGATIVE + SLIGHTLY_OFF + "floor = np.trunc\nadd = np.add")
    whole = project.check("-j", "1")
    assert essence(project.check("-j", "2", "--out", "parallel")) == essence(whole)
    parts = [project.check("--shard", f"{n}/3", "--out", f"part{n}").out / "results.json" for n in (1, 2, 3)]
    merged = project("report", *reversed(parts), parts[0], "--out", "merged")
    assert (merged.status, len(merged.results["runs"]), essence(merged)) == (1, 1, essence(whole))
    partial = project("report", parts[0], parts[2], "--out", "partial")
    assert (partial.status, "shard 2/3" in partial.text) == (1, True)


def test_report_against_an_earlier_run(project):
    nudged = "def divide(x, y): q = x / y; return np.where(abs(q) > 1, np.where(abs(q) < 9, {}, q), q)\n"
    declared = "KERNELS = {'divide': {'ulp': {'divide': 3}}}\n"
    project.kernels(NEGATIVE + SLIGHTLY_OFF + nudged.format("q") + declared + "floor = np.floor")
    before = project.check("--out", "before").out / "results.json"
    project.kernels("negative = np.abs\nsqrt = np.sqrt\n" + nudged.format("np.nextafter(q, 2 * q)") + declared)
    outcome = project("report", project.check("--out", "after").out / "results.json", "--against", before)
    assert outcome.changes == {
        ("negative", "broken"),
        ("sqrt", "fixed"),
        ("divide", "less_accurate"),
        ("floor", "lost"),
    }


@pytest.mark.parametrize(("content", "words"), [('{"format": 1, "basel', "cut short"), ('{"format": 9}', "newer")])
def test_a_damaged_file_is_refused_and_left_alone(project, content, words):
    project.kernels(NEGATIVE)
    path = project.write("known.json", content)
    for outcome in (project.check(*ACCEPT), project("report", path)):
        assert (outcome.status, words in outcome.text) == (2, True)
    assert path.read_text() == content


def test_a_remote_worker_shares_nothing_on_disk(project, tmp_path_factory):
    project.write("lib/helper.py", "import os\nHERE = os.path.abspath(__file__)\n")
    project.kernels(
        f"""
        import helper, os
        assert os.environ["ON_THE_OTHER_HOST"] and not helper.HERE.startswith({str(project.folder)!r})
        floor = np.trunc
        def twice(x): return x + x
        """,
        "lib/kernels.py",
    )
    project.write("ops/twice.yaml", "{op: twice, like: negative, reference: ../truth.py:twice}")
    project.write("truth.py", "def twice(x): return 2 * x")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-u", "-m", "execnet.script.socketserver", address]
    arguments = ("run", "-b", "lib/kernels.py", "--spec", project.folder / "ops", *QUICK, "--tx", f"socket={address}")
    refused = project(*arguments)
    assert (refused.status, "cannot run workers" in refused.text) == (3, True)
    host = {"cwd": tmp_path_factory.mktemp("host"), "env": {"ON_THE_OTHER_HOST": "1"}}
    with subprocess.Popen(command, stdout=subprocess.PIPE, **host) as server:
        try:
            server.stdout.readline()
            outcome = project(*arguments)
        finally:
            server.kill()
    assert outcome.verdicts == {("floor", "float32"): "fail", ("twice", "float32"): "pass"}, outcome.text
    assert outcome.results["runs"][0]["backends"][0]["origin"]["file"] == str(project.folder / "lib/kernels.py")


def test_a_users_pytest_suite_gets_one_test_per_cell(gated):
    gated.write(
        "test_kernels.py",
        """
        from opconform.conformance import cell_tests
        test_cell = cell_tests("kernels.py", dtypes=["float32", "float16"], profile="quick", baseline="known.json")
        """,
    )

    def run(*arguments):
        return gated.python("-m", "pytest", "-q", "--strict-markers", *arguments).stdout

    everything = run("-n", "2")
    assert "1 failed, 2 passed, 1 xfailed" in everything
    assert "test_cell[sqrt-float16-eager]" in everything
    assert "2 passed, 2 deselected" in run("-k", "negative")
    assert "1 passed, 2 deselected, 1 xfailed" in run("-m", "opconform(dtype='float32')")
