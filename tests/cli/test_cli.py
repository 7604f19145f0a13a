import json
import sys

import pytest
from project import QUICK

TWO_FAULTS = "def negative(x): return np.where(np.abs(x) > 1e30, x, np.float32(0) - x)"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("run --op scater_add", 2, "did you mean 'scatter_add'"),
        ("run --dtype flaot32", 2, "did you mean 'float32'"),
        ("run -b numpyy", 2, "did you mean 'numpy'"),
        ("run -b kernel.py", 2, "did you mean kernels.py"),
        ("run --mode eagre", 2, "did you mean 'eager'"),
        ("run --spec nowhere", 2, "does not exist"),
        ("run --shape 4096x", 2, "not a shape"),
        ("run --op sqrt --shape 1000000x1000000", 2, "GB of memory"),
        ("run --shard 0/2", 2, "I from 1 to N"),
        ("run --set thread=2", 2, "unknown setting"),
        ("run --out kernels.py/out", 2, "cannot write"),
        ("run --update-baseline --baseline b.json", 2, "--reason"),
        ("run --baseline b.json", 2, "no baseline"),
        ("explain summ", 2, "did you mean 'sum'"),
        ("replay kernels.json", 2, "cannot read"),
        ("run --op sqrt --dtype int8", 3, "Nothing was checked"),
        ("run --op add --mode fused", 3, "14 unsupported"),
        ("run -b kernels.py", 3, "did you mean negative?"),
    ],
)
def test_bad_usage(project, arguments, status, words):
    project.kernels("def negativ(x): return -x")
    outcome = project(*arguments.split())
    assert (outcome.status, words in outcome.text) == (status, True), outcome.text


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("import no_such_module", 3, "No module named 'no_such_module'"),
        ("def add(x, y:", 3, "SyntaxError"),
        ("import os; os.abort()", 3, "failed to load"),
        ("ALLOWS = {'flush_subnormal'}", 2, "did you mean 'flush_subnormals'"),
        ("KERNELS = {'ad': {}}\nadd = np.add", 2, "did you mean 'add'"),
        ("KERNELS = {'add': {'rank': [1]}}\nadd = np.add", 2, "did you mean 'ranks'"),
        ("KERNELS = {'add': {'multiple_of': 0}}\nadd = np.add", 2, "whole numbers from 1"),
        ("KERNELS = {'f': {'op': 'addd'}}\nf = np.add", 2, "did you mean 'add'"),
    ],
)
def test_a_bad_kernel_file_gets_its_own_error(project, text, status, words):
    project.kernels(text)
    outcome = project.check()
    assert (outcome.status, words in outcome.text, "backends/" in outcome.text) == (status, True, False), outcome.text


def test_each_kind_is_reported_reproduced_and_replayed(project):
    project.kernels(TWO_FAULTS)
    outcome = project.check()
    assert outcome.status == 1
    assert "\x1b" not in outcome.text
    for part in ("wrong value", "wrong sign of zero", "x = [0.0]", "allowed: -0.0", "off by 200%"):
        assert part in outcome.text
    project.kernels("def negative(x): return -x", "fixed.py")
    for failure in outcome.failures:
        script, case = outcome.out / failure["reproducer"], outcome.out / failure["saved_case"]
        assert "opconform." not in project.python("-X", "importtime", script).stderr.partition("FAILS")[0]
        assert (project.python(script).returncode, project.python(script, "fixed.py").returncode) == (1, 0)
        assert (project("replay", case).status, project("replay", case, "-b", "numpy").status) == (1, 0)


def test_users_text_stays_text_in_scripts_and_paths(project):
    name = '../"""\nraise SystemExit(7)\n#'
    project.kernels(f"KERNELS = {{{name!r}: {{'op': 'floor'}}}}\nglobals()[{name!r}] = np.ceil", "it's here/k.py")
    outcome = project("run", "-b", "it's here/k.py", *QUICK)
    script = (outcome.out / outcome.failures[0]["reproducer"]).resolve()
    assert script.parent == (outcome.out / "failures").resolve()
    assert project.python(script).returncode == 1


def test_declined_cases_are_counted_and_shown(project):
    project.kernels(
        """
        def negative(x):
            if x.ndim > 3: raise NotImplementedError("low ranks only")
            return -x
        def floor(x): raise NotImplementedError
        def sqrt(x):
            if x.size: raise NotImplementedError
            return x.copy()
        """
    )
    outcome = project.check()
    assert {op: v for (op, _), v in outcome.verdicts.items()} == {
        "negative": "pass",
        "floor": "unsupported",
        "sqrt": "unsupported",
    }
    assert all(cell["declined"] for cell in outcome.results["cells"])
    assert "low ranks only" in outcome.text


def test_shape_adds_the_users_size(project):
    project.kernels("def negative(x): return x + 0 if x.shape == (123, 457) else -x")
    assert (project.check().status, project.check("--shape", "123x457").status) == (0, 1)


@pytest.mark.slow
def test_thorough_reaches_offsets_past_2_to_the_31(project):
    project.kernels(
        """
        KERNELS = {"negative": {"max_length": 5, "ranks": [2]}}
        def negative(x): return x + 0 if x.size and x.strides[0] * (len(x) - 1) >= 2**31 else -x
        """
    )
    outcome = project("run", "-b", "kernels.py", "--dtype", "int8", "--profile", "thorough")
    assert outcome.failures[0]["calls"][0]["inputs"][0]["strides"][0] > 2**30


def test_exit_first_stops_early(project):
    project.kernels("floor = np.ceil\nnegative = np.negative")
    outcome = project.check("-x")
    assert (outcome.status, list(outcome.verdicts)) == (1, [("floor", "float32")])


@pytest.mark.slow
def test_modules_entry_points_and_settings(project):
    project.write("site/mylib/__init__.py", "")
    project.kernels("SETTINGS = {'bias': 0}\ndef negative(x): return -x - SETTINGS['bias']", "site/mylib/ops.py")
    project.write("site/mylib-1.dist-info/METADATA", "Name: mylib\nVersion: 1\n")
    project.write("site/mylib-1.dist-info/entry_points.txt", "[opconform.backends]\nmine = mylib.ops\n")
    path = {"PYTHONPATH": str(project.folder / "site")}
    assert project("run", "-b", "mylib.ops", "-b", "mine", *QUICK, **path).results["cells"][1]["verdict"] == "pass"
    outcome = project("run", "-b", "mine", *QUICK, "--set", "bias=1", **path)
    assert outcome.status == project.python(outcome.out / outcome.failures[0]["reproducer"], **path).returncode == 1


@pytest.mark.slow
def test_a_backend_with_modes_of_its_own(project):
    project.kernels(
        """
        from opconform.backends import Kernel
        class BACKEND:
            def kernels(self, ops):
                return [Kernel(op="divide", mode=mode) for mode in ("eager", "fused")]
            def compile(self, program, kernel):
                def divide(x, y):
                    assert isinstance(y, float) == program.inputs[1].scalar
                    q = np.float32(x) / np.float32(y)
                    return (np.where((abs(q) > 1) & (abs(q) < 9), np.nextafter(q, np.float32(0)), q),)
                return divide
        """
    )
    outcome = project.check()
    assert {cell["mode"]: cell["verdict"] for cell in outcome.results["cells"]} == {"eager": "fail", "fused": "pass"}
    assert "FAILS" in project.python(outcome.out / outcome.failures[0]["reproducer"]).stderr


@pytest.mark.slow
def test_workers_ignore_the_users_pytest_setup(project):
    project.write("pytest.ini", "[pytest]\naddopts = --no-such-flag\n")
    project.write("conftest.py", "raise SystemExit(9)")
    project.write("backends/__init__.py", "raise SystemExit(9)")
    outcome = project(
        "run", "--op", "floor,sqrt", *QUICK, "-j", "2", PYTEST_ADDOPTS="--nor-this", PYTEST_PLUGINS="nope"
    )
    assert outcome.status == 0
    left = {path.name for path in project.folder.iterdir()}
    assert left == {"pytest.ini", "conftest.py", "backends", "opconform-out"}


def test_results_have_the_promised_fields(project):
    results = project("run", "--op", "floor", *QUICK).results
    assert results["format"] == 1
    assert {"backend", "op", "dtype", "mode", "verdict", "cases", "elements"} <= set(results["cells"][0])


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:200], "cut short"),
        (lambda text: json.dumps(json.loads(text) | {"format": 2}), "newer opconform"),
        (lambda text: text.replace('"hex": "', '"hex": "ff'), "damaged"),
    ],
)
def test_a_damaged_case_gets_a_clear_error(project, damage, words):
    project.kernels(TWO_FAULTS)
    outcome = project.check()
    case = outcome.out / outcome.failures[0]["saved_case"]
    case.write_text(damage(case.read_text()))
    outcome = project("replay", case)
    assert (outcome.status, words in outcome.text) == (2, True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(project):
    script = "import pty, sys; pty.spawn([sys.executable, '-m', 'opconform.cli', *sys.argv[1:]])"
    shown = project.python("-c", script, "run", "--op", "floor", *QUICK, TERM="xterm", NO_COLOR="").stdout
    assert "2/2" in shown
    assert "\x1b[" in shown
