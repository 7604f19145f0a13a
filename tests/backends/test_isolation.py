import os
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest
from project import AS_FOREGROUND_JOB, COMMAND, QUICK, Outcome

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")
GOOD = "def negative(x): return -x\n"


def survivors(folder):
    """Processes that still work in the folder, after a moment to die."""
    for _ in range(100):
        left = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(folder) and p.pid != os.getpid()]
        if not left:
            break
        time.sleep(0.1)
    return left


@pytest.mark.parametrize(
    ("action", "verdict", "words"),
    [
        ("raise ValueError('no [bold]NaN[/] \\x1b[2J')", "fail", "ValueError: no [bold]NaN[/] \\x1b[2J"),
        pytest.param("ctypes.string_at(0)", "crash", "SIGSEGV", marks=posix_only),
        pytest.param("sys.exit(0)", "crash", "called exit(0)", marks=pytest.mark.slow),
        pytest.param("print('goodbye'); os._exit(0)", "crash", "goodbye", marks=pytest.mark.slow),
        (
            "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(999)']); time.sleep(999)",
            "timeout",
            "running",
        ),
    ],
)
def test_a_death_costs_one_cell_and_names_its_input(project, action, verdict, words):
    project.kernels(
        f"import ctypes, os, subprocess, sys, time\n{GOOD}"
        f"def floor(x):\n    if x.ndim == 1 and np.isnan(x).any():\n        {action}\n"
        "    return np.floor(x)"
    )
    outcome = project.check("--timeout", "1")
    assert (outcome.status, outcome.verdicts) == (1, {("floor", "float32"): verdict, ("negative", "float32"): "pass"})
    assert words in outcome.text
    assert outcome.failures[0]["calls"][-1]["inputs"][0]["shown"] == "[nan]"
    assert not survivors(project.folder)


def test_printing_and_reading_do_no_harm(project):
    project.kernels(
        """
        import os, sys
        print("loading")
        def negative(x):
            os.write(1, b"\\0noise" * 5000)
            print("noise", sys.stdin.read(), file=sys.stderr)
            return -x
        """
    )
    outcome = project.check()
    assert (outcome.status, "noise" in outcome.text) == (0, False)


def test_a_crash_does_not_hide_a_wrong_value(project):
    project.kernels("import os\ndef negative(x): return os.abort() if x.shape == (0,) else -x * np.float32(1.5)")
    assert {failure["check"] for failure in project.check().failures} == {"crash", "value"}


def test_a_slow_first_call_is_not_a_hang(project):
    project.kernels(
        """
        import functools, time
        compile_once = functools.cache(lambda rank: time.sleep(1.5) if rank in (1, 4) else None)
        def negative(x):
            compile_once(x.ndim)
            return -x
        """
    )
    assert project.check("--timeout", "1").status == 0


@posix_only
@pytest.mark.parametrize(("jobs", "stop"), [("1", "SIGINT"), ("2", "SIGINT"), ("1", "SIGTERM"), ("1", "SIGKILL")])
@pytest.mark.slow
def test_stopping_a_run_keeps_finished_cells_and_leaves_nothing(project, jobs, stop):
    project.kernels(
        """
        import pathlib, time
        def add(x, y): return x + y
        def floor(x): return np.floor(x)
        def negative(x): return -x
        def sqrt(x):
            pathlib.Path("hanging").touch()
            time.sleep(999)
        """
    )
    command = [*COMMAND, "run", "-b", "kernels.py", *QUICK, "-j", jobs]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=project.folder, **pipes, **AS_FOREGROUND_JOB) as run:
        while not (project.folder / "hanging").exists():
            assert run.poll() is None
            time.sleep(0.05)
        time.sleep(0.5)
        os.killpg(run.pid, getattr(signal, stop))
        text = run.communicate(timeout=60)[0]
    assert not survivors(project.folder)
    if stop != "SIGKILL":
        outcome = Outcome(run.returncode, text, project.folder / "opconform-out")
        assert (outcome.status, "interrupted" in text, "Traceback" in text) == (130, True, False)
        assert set(outcome.verdicts.values()) == {"pass"}


@posix_only
def test_an_interrupt_that_lands_in_a_finalizer_still_stops_the_run(project):
    project.kernels(
        """
        import signal, time
        class Interrupted:
            def __del__(self): signal.raise_signal(signal.SIGINT)
        def negative(x):
            Interrupted()
            time.sleep(30)
            return x
        """
    )
    command = [*COMMAND, "run", "-b", "kernels.py", *QUICK, "--in-process"]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=120, **AS_FOREGROUND_JOB)
    assert (done.returncode, "interrupted" in done.stdout, "Traceback" in done.stderr) == (130, True, False)


def test_the_worker_needs_only_numpy_and_ml_dtypes(project):
    project.kernels(
        f"""
        import sys
        assert not {{"yaml", "msgspec", "scipy", "hypothesis", "pytest", "mpmath", "rich"}} & set(sys.modules)
        {GOOD}
        """
    )
    assert project.check("--python", sys.executable).status == 0
    outcome = project.check("--python", "no-such-python")
    assert (outcome.status, "cannot start no-such-python" in outcome.text) == (3, True)


def test_a_failure_under_another_interpreter_names_a_command_that_uses_it(project):
    project.kernels("def negative(x): return x + 0")
    text = project.check("--python", sys.executable).text
    words = shlex.split(text.partition("reproduce: opconform ")[2].splitlines()[0])
    assert (words[-2:], project(*words).status) == (["--python", sys.executable], 1)


def test_in_process_runs_the_kernel_here(project):
    project.kernels("import sys\ndef negative(x): return -x if 'click' in sys.modules else x + 0")
    assert (project.check("--in-process").status, project.check().status) == (0, 1)


@pytest.mark.slow
def test_a_failure_that_needs_an_earlier_exception_is_saved_with_that_call(project):
    project.kernels(
        """
        spoiled = False
        def negative(x):
            global spoiled
            spoiled |= x.size == 0
            if x.size == 0 or (spoiled and x.ndim == 0):
                raise ValueError("no elements")
            return -x
        """
    )
    outcome = project.check()
    assert len(outcome.failures) == 2
    assert [project("replay", outcome.out / failure["saved_case"]).status for failure in outcome.failures] == [1, 1]
