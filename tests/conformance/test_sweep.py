"""`opconform sweep`, on a few blocks of the large spaces and the whole of the small ones; and exhaustive cells."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from opconform.conformance.generation.space import InputSpace
from opconform.conformance.results.model import Sweep
from opconform.conformance.results.sweeps import MOST_RANGES, coarse_ranges
from opconform.spec.bits import numbers_of, operands_of
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs
from project import AS_FOREGROUND_JOB, COMMAND

ROOT = ("--op", "sqrt", "--dtype", "float32")
HALF = ("--op", "negative", "--dtype", "float16")
WRONG_ONCE = """
import numpy as np
def sqrt(x):
    return np.where(x == np.float32(1.2345678), np.float32(1.1111112), np.sqrt(x))
"""
CLIP = """
import os, time
import numpy as np
def clip(x, min, max):
    with open("calls.txt", "a") as log:
        log.write(f"{x.flat[0]}\\n")
    while os.path.exists("hold") and x.flat[0] >= 9:
        time.sleep(0.01)
    right = np.minimum(np.maximum(x, min), max)
    return np.where((x == 200) & (min == 3) & (max >= 250), 0, right).astype(x.dtype)
"""
CLIPS = ("sweep", "-b", "clip.py", "--op", "clip", "--dtype", "uint8")


def cell_of(outcome):
    (cell,) = outcome.results["cells"]
    return cell


def test_one_wrong_input_is_found_and_reproduced(project):
    project.write("once.py", WRONG_ONCE)
    outcome = project("sweep", "-b", "once.py", *ROOT, "--shard", "64/256")
    cell = cell_of(outcome)
    (sweep,) = cell["sweeps"]
    assert (outcome.status, cell["verdict"], cell["exhaustive"]) == (1, "fail", False)
    assert (sweep["judged"], sweep["bad"], sweep["ranges"]) == (2**24, 1, [[0x3F9E0651, 0x3F9E0651, 1]])
    assert cell["accuracy"]["histogram"][0] == 2**24 - 1 == sum(cell["accuracy"]["histogram"]) - 1
    assert "x=1.2345678" in cell["accuracy"]["worst_at"]
    assert "wrong: x=1.2345678 (0x3f9e0651)" in outcome.text
    assert project.python("-I", outcome.out / cell["failures"][0]["reproducer"]).returncode == 1


def test_the_histogram_and_the_worst_error_are_those_of_every_input(project):
    project.write("rough.py", "import numpy as np\ndef exp(x): return np.nextafter(np.exp(x), np.float32(9))")
    cell = cell_of(project("sweep", "-b", "rough.py", "--op", "exp", "--dtype", "f32", "--shard", "63/256"))
    x = np.arange(62 << 24, 63 << 24, dtype=np.uint32).view(np.float32)
    errors = np.abs(np.nextafter(np.exp(x), np.float32(9)) - np.exp(x.astype(np.float64))) * 2.0**23
    counts = np.bincount(np.searchsorted([0.5, 1, 2, 4], errors))
    assert cell["accuracy"]["histogram"] == counts.tolist()
    assert cell["accuracy"]["worst"] == pytest.approx(errors.max(), rel=1e-7)


@pytest.mark.slow
def test_the_histogram_counts_blocks_in_which_no_error_is_finite(project):
    # In the first block every result underflows, and in the second every result is wrong.
    project.write("nans.py", "import numpy as np\ndef exp(x): return np.where(x > 0, np.nan, x * -0.0)")
    for shard, status, histogram in (("200/256", 0, [2**24]), ("64/256", 1, [0] * 13 + [2**24])):
        outcome = project("sweep", "-b", "nans.py", "--op", "exp", "--dtype", "f32", "--shard", shard)
        assert (outcome.status, cell_of(outcome)["accuracy"]["histogram"]) == (status, histogram)


@pytest.mark.slow
def test_shards_on_two_processes_merge_into_the_whole(project):
    project.write("clip.py", CLIP)
    parts = [project(*CLIPS, "--shard", f"{n}/2", "-j", str(n), "--out", f"part{n}") for n in (1, 2)]
    assert [part.status for part in parts] == [1, 0]
    assert "shard 1/2" in project("report", "part2").text
    cell = cell_of(merged := project("report", "part1", "part2"))
    (sweep,) = cell["sweeps"]
    assert (merged.status, merged.results["gaps"], cell["exhaustive"]) == (1, [], True)
    assert (sweep["judged"] + sweep["outside"], sweep["ranges"]) == (2**24, [[0xC803FA, 0xC803FF, 6]])
    project.write("clip.py", CLIP.replace("x == 200", "x == 201"))  # The fault moves into the shard that had passed.
    assert project(*CLIPS, "--shard", "1/2", "--out", "part1").status == 0
    mixed = project("report", "part1", "part2")
    assert (mixed.status, len(mixed.results["gaps"])) == (1, 2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(("how", "edited"), [("SIGKILL", False), ("SIGINT", False), ("SIGKILL", True)])
def test_a_killed_sweep_resumes_unless_the_kernel_changed(project, how, edited):
    project.write("clip.py", CLIP)
    hold, log = project.write("hold", ""), project.write("calls.txt", "")
    words = *CLIPS, "--shard", "1/8", "-j1"
    child = subprocess.Popen([*COMMAND, *words], cwd=hold.parent, stdout=subprocess.DEVNULL, **AS_FOREGROUND_JOB)
    while "16" not in log.read_text().split():
        assert child.poll() is None
        time.sleep(0.05)
    os.kill(child.pid, getattr(signal, how))
    assert child.wait() in (130, -9)
    hold.unlink()
    log.write_text("")
    if edited:
        project.write("clip.py", CLIP + "# changed\n")
    outcome = project(*words)
    assert log.read_text().split()[0] == ("0" if edited else "16")
    assert ("began again" in outcome.text) == edited
    (sweep,) = cell_of(outcome)["sweeps"]
    assert (sweep["judged"] + sweep["outside"], sweep["bad"]) == (2**21, 6)
    assert not list(outcome.out.glob("sweep-*"))


@pytest.mark.slow
def test_a_crash_is_cut_down_to_its_input_and_ends_the_sweep(project):
    project.write("dies.py", "import os\ndef negative(x): return os.abort() if (x == 1000).any() else -x")
    outcome = project("sweep", "-b", "dies.py", *HALF)
    cell = cell_of(outcome)
    assert (outcome.status, cell["verdict"], cell["exhaustive"]) == (1, "crash", False)
    assert "1000.0" in cell["failures"][0]["calls"][-1]["inputs"][0]["shown"]
    assert "stopped after 0 of 1 blocks" in outcome.text


def test_declared_limits_and_declines_are_kept(project):
    project.write(
        "narrow.py",
        "KERNELS = {'negative': {'ranks': [2], 'multiple_of': 24, 'max_length': 100}}\n"
        "def negative(x):\n"
        "    assert x.ndim == 2 and not x.shape[0] % 24 and max(x.shape) <= 100\n"
        "    return -x\n"
        "def floor(x): raise NotImplementedError\n",
    )
    cell = cell_of(project("sweep", "-b", "narrow.py", *HALF))
    assert (cell["verdict"], cell["exhaustive"], cell["sweeps"][0]["judged"]) == ("pass", True, 2**16)
    outcome = project("sweep", "-b", "narrow.py", "--op", "floor", "--dtype", "float16")
    assert (outcome.status, cell_of(outcome)["verdict"], cell_of(outcome)["exhaustive"]) == (3, "unsupported", False)


def test_formulas_attributes_and_domains(project):
    project.write("silu.py", "import numpy as np\ndef silu(x): return np.where(x == 7, 0, x / (1 + np.exp(-x)))")
    (sweep,) = cell_of(project("sweep", "-b", "silu.py", "--op", "silu", "--dtype", "float16"))["sweeps"]
    assert (sweep["outside"], sweep["ranges"]) == (1, [[0x4700, 0x4700, 1]])
    cell = cell_of(project("sweep", "--op", "astype", "--dtype", "int16", "--attr", "dtype=bf16"))
    assert (cell["verdict"], cell["sweeps"][0]["attrs"]) == ("pass", {"dtype": "'bfloat16'"})


def test_a_signalling_nan_may_give_nan_in_pow(project):
    project.write(
        "pow.py",
        "import numpy as np\n"
        "def pow(x, y):\n"
        "    signals = np.isnan(x) & (x.view(np.uint16) & 512 == 0)\n"
        "    return np.where(signals, np.nan, x.astype(float) ** y.astype(float)).astype(x.dtype)\n",
    )
    assert project("sweep", "-b", "pow.py", "--op", "pow", "--dtype", "float16", "--shard", "125/256").status == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--op", "add", "--dtype", "float32"), "has 2^64 inputs"),
        (("--op", "softmax", "--dtype", "float16"), "elementwise"),
        (("--op", "sqrt", "--dtype", "int8"), "and not int8"),
        (("--op", "sqrt", "--dtype", "float"), "is a group of dtypes; choose one of float16"),
        ((*ROOT, "--attr", "axis=1"), "axis"),
        ((*ROOT, "--shard", "300/300"), "too few for 300 shards"),
    ],
)
def test_what_cannot_be_swept_is_refused(project, words, cause):
    outcome = project("sweep", *words)
    assert (outcome.status, cause in outcome.text) == (2, True)


def test_ranges_keep_their_count_and_the_widest_gaps():
    sweep = Sweep(kernel="", operands={}, inputs=2**32, planned=1)
    bad = np.concatenate([np.arange(0, 9000, 3), [10**6, 2**31 - 1, 2**31]])
    for part in np.array_split(bad, 7)[::-1]:
        sweep.ranges = coarse_ranges(sweep, np.stack([part, part, np.ones_like(part)], axis=1))
    assert len(sweep.ranges) == MOST_RANGES
    assert sweep.ranges[-3:] == [(n, n, 1) for n in bad[-3:]]
    assert all(np.count_nonzero((first <= bad) & (bad <= last)) == count for first, last, count in sweep.ranges)


@pytest.mark.parametrize(("op", "dtype"), [("add", "int8"), ("exp", "bfloat16"), ("logical_or", "bool")])
def test_inputs_are_numbered_one_to_one(op, dtype):
    space = InputSpace(builtin_specs()[op], DTYPES[dtype])
    numbers = np.arange(2**space.bits)
    assert numbers_of(operands_of(numbers, space.dtypes), space.dtypes).tolist() == numbers.tolist()


def test_a_run_marks_the_cells_in_which_it_judged_every_input(project):
    project.write(
        "some.py",
        "import numpy as np\n"
        "def negative(x): return -x\n"
        "def floor_divide(x, y): return x // y\n"
        "def square(x):\n"
        "    if (x == 77).any(): raise NotImplementedError\n"
        "    return x * x\n",
    )
    outcome = project("run", "-b", "some.py", "--dtype", "int8,int16,int32", "--profile", "quick", "-j1")
    marked = {(cell["op"], cell["dtype"]) for cell in outcome.results["cells"] if cell["exhaustive"]}
    assert marked == {("negative", "int8"), ("negative", "int16"), ("floor_divide", "int8")}
    assert "negative: every input was tried in i8, i16" in outcome.text
