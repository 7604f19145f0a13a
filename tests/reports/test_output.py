"""The output folder loses no file, a full disk hides no verdict, and a reproducer exits 0 only on a fix."""

import errno
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from project import QUICK, Project

GOOD, BAD = "def negative(x): return -x", "def negative(x): return 0 - x"
REPORTS = ("results.json", "report.html", "junit.xml", "summary.md")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc"}


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.parametrize("command", ["run -b kernels.py", "sweep -b kernels.py --op negative --dtype int8", "report x"])
def test_a_file_that_is_not_ours_is_refused_before_any_work(project, name, command):
    project.kernels("open('loaded', 'w')\n" + GOOD)
    project.write(name, '{"format": 1, "mine": true}')
    before, outcome = contents(project.folder), project(*command.split(), "--out", ".")
    assert (outcome.status, f"holds {name}" in outcome.text, contents(project.folder)) == (2, True, before)


@pytest.mark.slow
def test_only_reproducers_of_the_same_check_are_replaced(project):
    project.kernels(BAD)
    project.kernels(BAD, "other.py")
    (first,) = project.check().failures
    script = project.folder / "opconform-out" / first["reproducer"]
    mine = project.write(f"opconform-out/failures/{script.stem[:-4]}0000.py", "mine")
    project("run", "-b", "other.py", *QUICK)
    project.kernels(GOOD)
    project.check("--seed", "1")
    assert len(list(script.parent.iterdir())) == 5
    project.check()
    assert (script.exists(), mine.read_text(), len(list(script.parent.iterdir()))) == (False, "mine", 3)


def test_the_reports_of_format_1_are_known_as_ours(project):
    project.kernels(GOOD)
    shutil.copy(Path(__file__).parents[1] / "format1/results.json", project.write("opconform-out/results.json", ""))
    assert project.check().status == project.check().status == 0


def test_a_report_does_not_replace_what_it_compares_with(project):
    project.kernels(BAD)
    earlier = project.check().out
    project.check("--out", "later")
    before = contents(earlier)
    for against in (earlier, earlier / "results.json"):
        outcome = project("report", "later", "--against", against)
        assert (outcome.status, "would replace" in outcome.text, contents(earlier)) == (2, True, before)
    assert project("report", earlier).status == 1
    assert contents(earlier).keys() == before.keys()


FULL_DISK = f"""
import pathlib, sys
from opconform.cli.main import main
def write_bytes(path, content): raise OSError({errno.ENOSPC}, "No space left on device")
pathlib.Path.write_bytes = write_bytes
main()
"""


@pytest.mark.parametrize(
    ("text", "more", "status", "words"),
    [
        (BAD, (), 1, "wrong sign of zero"),
        (GOOD, (), 3, "1 pass"),
        (BAD, ("--baseline", "b.json", "--update-baseline", "--reason", "zeros"), 1, "cannot update b.json"),
    ],
)
@pytest.mark.slow
def test_a_full_disk_shows_the_verdicts_and_leaves_no_green_report(project, text, more, status, words):
    project.kernels(GOOD)
    out = project.check().out
    project.kernels(text)
    done = project.python("-c", FULL_DISK, "run", "-b", "kernels.py", *QUICK, *more)
    assert (done.returncode, words in done.stdout + done.stderr, "reproduce:" in done.stdout) == (status, True, False)
    assert "cannot write the reports in opconform-out: No space left on device" in done.stderr
    assert contents(out).keys() == {out / ".gitignore"}


@posix_only
def test_a_temporary_folder_with_no_room_is_named(project):
    project.kernels(GOOD)
    temporary = project.write("small/.keep", "").parent
    done = project.limited("FSIZE", 2**22, TMPDIR=str(temporary))
    assert (done.returncode, f"96 MB in the temporary folder {temporary}" in done.stdout) == (3, True), done.stderr
    assert os.listdir(temporary) == [".keep"]


STALE_BY_ADDRESS = """
KERNELS = {"negative": {"dtypes": ["int8"]}}
_kept = {}
def negative(x):
    return _kept.setdefault((x.ctypes.data, x.shape), np.asarray(-x)).copy()
"""
HARD_TO_REPRODUCE = {
    "a cache keyed by address": STALE_BY_ADDRESS,
    "sys.exit(0)": "import sys\ndef negative(x): return sys.exit(0) if x.size == 0 else -x",
    "os._exit(0)": "import os\ndef negative(x): return os._exit(0) if x.size == 0 else -x",
    "a slow call": "import time\ndef negative(x): time.sleep(2.5 * (x.shape == (33,))); return -x",
}


@pytest.mark.parametrize("fault", HARD_TO_REPRODUCE)
@pytest.mark.slow
def test_every_reproducer_fails_until_the_kernel_is_fixed(project, fault):
    project.kernels(HARD_TO_REPRODUCE[fault])
    outcome = project("run", "-b", "kernels.py", "--dtype", "int8", "--timeout", "0.5")
    scripts = [outcome.out / failure["reproducer"] for failure in outcome.failures]
    assert {project.python(script).returncode for script in scripts} == {1}
    project.kernels(GOOD)
    assert project.python(*scripts).returncode == 0


def test_a_failure_that_never_showed_alone_has_no_green_reproducer(project):
    project.kernels(
        """
        import os
        def negative(x):
            if x.size == 5 and not os.path.exists("once"):
                os.mkdir("once")
                return x * 0
            return -x
        """
    )
    outcome = project("run", "-b", "kernels.py", "--dtype", "int8")
    script = outcome.out / outcome.failures[0]["reproducer"]
    assert json.loads(script.with_suffix(".json").read_text())["failure"]["unconfirmed"]
    assert (project.python(script).returncode, project("replay", script).status) == (3, 3)


def test_another_wrong_answer_does_not_pass_for_a_fix(project):
    project.kernels("def sum(x, axis):\n    if x.shape == (3,): raise ValueError\n    return np.sum(x, axis, x.dtype)")
    outcome = project("run", "-b", "kernels.py", "--dtype", "int8")
    script = outcome.out / outcome.failures[0]["reproducer"]
    for offset, status in ((1, 1), (0, 0)):
        project.kernels(f"def sum(x, axis): return np.sum(x, axis, x.dtype) + np.int8({offset})")
        assert project.python(script).returncode == status


def test_a_saved_failure_goes_with_its_checkout(project):
    first = Project(project.folder / "first")
    first.kernels(BAD)
    script = Path("opconform-out", first.check().failures[0]["reproducer"])
    second = Project(shutil.copytree(first.folder, project.folder / "second"))
    first.kernels(GOOD)
    for checkout, status in ((first, 0), (second, 1)):
        assert (checkout.python(script).returncode, checkout("replay", script).status) == (status, status)
    (first.folder / "kernels.py").unlink()
    done = first.python(script)
    assert (done.returncode, "There is no file" in done.stdout) == (3, True)
