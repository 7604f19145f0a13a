"""A kernel file is imported as its project would, and results say which code they are of."""

import os
import shutil
import subprocess
import sys
import time

import pytest
from opconform.conformance.plan import Plan
from opconform.conformance.running.shipping import pack
from project import COMMAND, QUICK, Project

PASS, FAIL = ({("negative", "float32"): verdict} for verdict in ("pass", "fail"))
needs_gcc = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="builds a shared library")

JITTED = """
import numba
from .signs import flipped
@numba.njit(cache=True)
def _negated(x):
    result = np.empty_like(x)
    for at in range(x.size): result[at] = flipped(x[at])
    return result
def negative(x): return _negated(np.array(x).ravel()).reshape(x.shape)
"""


@pytest.mark.slow
def test_numbas_cache_is_neither_spoiled_nor_trusted(project):
    project.kernels(JITTED, "mylib/kern.py")
    project.write("mylib/signs.py", "import numba\n@numba.njit\ndef flipped(x): return 0 - x")
    own = "-c", "import mylib.kern as k, numpy as np; print(k.negative(np.ones(2, 'f4')))"
    assert project.python(*own).stdout == "[-1. -1.]\n"
    cache = {file: file.read_bytes() for file in project.folder.rglob("*.nb?")}
    project.write("mylib/signs.py", "import numba\n@numba.njit\ndef flipped(x): return -x")
    assert project("run", "-b", "mylib/kern.py", *QUICK).verdicts == PASS
    assert cache == {file: file.read_bytes() for file in project.folder.rglob("*.nb?")} != {}
    assert project.python(*own).stdout == "[-1. -1.]\n"


@pytest.mark.parametrize(
    ("files", "backend", "name"),
    [
        (["pkg/__init__.py"], "pkg/k.py", "pkg.k"),
        (["src/top/__init__.py", "src/top/pkg/__init__.py"], "src/top/pkg/k.py", "top.pkg.k"),
        ([], "pkg/k.py", "pkg.k"),
        ([], "pkg/__init__.py", "pkg"),
        (["pkg/__init__.py"], "pkg.k", "pkg.k"),
    ],
)
@pytest.mark.slow
def test_a_file_in_a_package_has_its_own_name_in_runs_reproducers_and_replays(project, files, backend, name):
    for file in files:
        project.write(file, "")
    path = project.kernels(
        f"from .util import impl\nassert __name__ == {name!r}\ndef negative(x): return impl(x)",
        backend if "/" in backend else "pkg/k.py",
    )
    path.with_name("util.py").write_text("def impl(x): return 0 - x")
    outcome = project("run", "-b", backend, *QUICK)
    elsewhere, script = Project(project.folder.parent), outcome.out / outcome.failures[0]["reproducer"]
    assert ("FAILS" in elsewhere.python(script).stderr, elsewhere("replay", script).status) == (True, 1)
    path.with_name("util.py").write_text("def impl(x): return -x")
    assert elsewhere.python(script).returncode == 0


@pytest.mark.parametrize("name", ["my-kernels.py", "random.py"])
@pytest.mark.slow
def test_a_spawned_pool_finds_the_file(project, name):
    project.kernels(
        """
        import multiprocessing
        KERNELS = {"negative": {"max_length": 8}}
        _pools = []
        def _work(x): return 0 - x
        def negative(x):
            _pools[:] = _pools or [multiprocessing.get_context("spawn").Pool(1)]
            return np.asarray(_pools[0].apply(_work, (x,)))
        """,
        f"lib/{name}",
    )
    outcome = project("run", "-b", f"lib/{name}", *QUICK)
    (failure,) = outcome.failures
    assert (failure["check"], "FAILS" in project.python(outcome.out / failure["reproducer"]).stderr) == (
        "zero_sign",
        True,
    )


def test_stale_bytecode_is_not_run(project):
    project.kernels("from helper import f\ndef negative(x): return f(x)")
    for sign, verdicts in (("-", PASS), ("+", FAIL)):
        os.utime(project.write("helper.py", f"def f(x): return {sign}x"), (1e9, 1e9))
        outcome = project.check()
        assert outcome.verdicts == verdicts
    assert list(project.folder.glob("__pycache__/helper*"))
    assert project.python(outcome.out / outcome.failures[0]["reproducer"]).returncode == 1


@pytest.mark.slow
def test_a_stale_reference_is_not_run(project):
    project.kernels("def f(x): return -x")
    project.write("f.yaml", "{op: f, like: negative, reference: 'truth.py:f'}")
    for sign, verdict in (("-", "pass"), ("+", "fail")):
        os.utime(project.write("truth.py", f"def f(x): return {sign}x"), (1e9, 1e9))
        assert project.check("--spec", "f.yaml", PYTHONHASHSEED="0").verdicts == {("f", "float32"): verdict}


def wheel(project, number):
    """As pip leaves it."""
    project.write("site-packages/mylib.py", f"ONE = {number}")
    project.write("site-packages/mylib-1.dist-info/RECORD", f"mylib.py,sha256={number},7\n")


def library(project, body):
    project.write("src/scale.c", f"float scale(void) {{ return {body}; }}")
    (project.folder / "build").mkdir(exist_ok=True)
    subprocess.run(["gcc", "-shared", "-o", "build/libscale.so", "src/scale.c"], cwd=project.folder, check=True)


USES = {
    "a helper": ("from lib.impl import ONE", lambda project, n: project.write("lib/impl.py", f"ONE = 1  # {n}")),
    "a lazy import": (
        "def _late(): import lib.impl",
        lambda project, n: project.write("lib/impl.py", f"ONE = 1  # {n}"),
    ),
    "a source that is read": ("open('src/k.cu').read()", lambda project, n: project.write("src/k.cu", f"// {n}")),
    "an installed package": ("import sys\nsys.path.append('site-packages')\nimport mylib", wheel),
    "a library": ("import ctypes\ndef _late(): ctypes.CDLL('build/libscale.so')", library),
    "a source that is compiled": (
        "import ctypes, subprocess, tempfile\n_built = tempfile.mkdtemp(dir='.') + '/k.so'\n"
        "subprocess.run(f'gcc -shared -Iinclude -o {_built} src/*.c', shell=True)\nctypes.CDLL(_built)",
        lambda project, n: [project.write("src/k.c", '#include "k.h"'), project.write("include/k.h", f"int n = {n};")],
    ),
}
CALLS_LATE = "def _late(): pass\n{}\ndef negative(x): _late(); return -x\ndef floor(x): _late(); return np.floor(x)"


@needs_gcc
@pytest.mark.parametrize("use", USES)
def test_shards_join_only_if_they_loaded_the_same_code(project, tmp_path_factory, use):
    code, write = USES[use]
    project.kernels(CALLS_LATE.format(code))
    write(project, 1)
    project.check("--shard", "1/2", "--out", "first")
    other = Project(shutil.copytree(project.folder, tmp_path_factory.mktemp("other") / "checkout"))
    other.write("unused.py", "# No kernel loads this.")
    same = other.check("--shard", "2/2", "--out", "same").out
    assert project("report", "first", same).status == 0
    write(other, 2)
    mixed = project("report", "first", other.check("--shard", "2/2", "--out", "changed").out)
    assert (mixed.status, "ran different code" in mixed.text) == (1, True)


def test_shards_of_other_specs_do_not_join(project):
    project.kernels("def f(x): return -x\nnegative = f")
    for shard, ulp in ((1, 1), (2, 9)):
        project.write("f.yaml", f"{{op: f, like: negative, dtypes: [float], accuracy: {{kind: ulp, ulp: {ulp}}}}}")
        project.check("--spec", "f.yaml", "--shard", f"{shard}/2", "--out", f"part{shard}")
    assert "different code (f.yaml)" in project("report", "part1", "part2").text


def test_a_shard_gets_whole_groups_of_siblings(project):
    words = "run", "--op", "floor,ceil,trunc", *QUICK
    cells = [project(*words, "--shard", f"{n}/2").results["cells"] for n in (1, 2)]
    assert [len(each) for each in cells] == [4, 2]
    assert {cell["op"] for cell in cells[0]}.isdisjoint(cell["op"] for cell in cells[1])


@needs_gcc
@pytest.mark.parametrize("use", ["a lazy import", "a library"])
@pytest.mark.parametrize("is_edited", [False, True])
@pytest.mark.slow
def test_a_sweep_resumes_only_over_the_same_code(project, use, is_edited):
    code, write = USES[use]
    project.kernels(
        CALLS_LATE.format(code)
        + "\nimport os, time\ndef negative(x):\n    _late()\n"
        + "    while x[0] >= 2**29 and os.path.exists('hold'): time.sleep(0.01)\n    return -x"
    )
    write(project, 1)
    hold, words = (
        project.write("hold", ""),
        ["sweep", "-b", "kernels.py", "--op", "negative", "--dtype", "uint32", "--shard", "1/128", "-j1"],
    )
    with subprocess.Popen([*COMMAND, *words], cwd=project.folder, stdout=subprocess.DEVNULL) as sweep:
        while not list(project.folder.glob("opconform-out/sweep-*.json")):
            assert sweep.poll() is None
            time.sleep(0.05)
        sweep.kill()
    hold.unlink()
    write(project, 1 + is_edited)
    text = project(*words).text
    assert ("began again" in text, "Resuming" in text) == (is_edited, not is_edited)


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_edit_during_a_run_does_not_pass_for_the_code_that_began_it(project, jobs):
    project.write("helper.py", "")
    project.kernels(
        """
        import helper, os
        os.system("echo 'edited = True' | tee -a hel*.py")
        floor, negative = np.ceil, np.negative
        """
    )
    outcome = project.check("-j", jobs)
    assert (outcome.status, "helper.py changed during the run" in outcome.text) == (3, True), outcome.text


def test_files_that_the_kernels_write_are_no_change_of_code(project):
    project.kernels(
        """
        import os, pathlib
        _notes = pathlib.Path("tuned.json")
        _notes.exists() and _notes.read_text()
        def floor(x):
            _notes.write_text(str(os.getpid()))
            return np.ceil(x)
        """
    )
    assert project.check().verdicts == {("floor", "float32"): "fail"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.slow
def test_a_folder_whose_name_is_not_utf_8(project, jobs):
    inside = Project(project.folder / os.fsdecode(b"caf\xe9"))
    inside.kernels("def negative(x): return 0 - x\ndef floor(x): raise ValueError(__file__)")
    outcome = inside.check("-j", jobs)
    script = outcome.out / outcome.failures[-1]["reproducer"]
    assert (outcome.status, project("report", outcome.out).status, project("replay", script).status) == (1, 1, 1)
    assert "FAILS" in project.python(script).stderr


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_a_child_that_outlives_a_crash_does_not_hide_it(project):
    project.kernels(
        """
        import multiprocessing, os, time
        def _idle():
            os.setsid()
            while os.path.exists("hold"): time.sleep(0.1)
        multiprocessing.get_context("fork").Process(target=_idle, daemon=True).start()
        def negative(x): return os.abort() if x.size > 17 else -x
        """
    )
    hold = project.write("hold", "")
    try:
        assert project.check().verdicts == {("negative", "float32"): "crash"}
    finally:
        hold.unlink()


def test_a_package_is_sent_to_remote_workers_whole(project):
    kernel = project.write("top/sub/k.py", "from ..util import impl")
    files = [project.write(name, "") for name in ("top/__init__.py", "top/sub/__init__.py", "top/util.py")]
    project.write("top/unused.py", "")
    assert set(pack(Plan(backends=(str(kernel),)), ()).files) == {str(file).lstrip("/") for file in (kernel, *files)}
