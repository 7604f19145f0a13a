"""A file in KernelBench's form, from the command line."""

import pytest

pytestmark = pytest.mark.frameworks

PROBLEM = """
import torch

class Model(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.layer = torch.nn.Linear(width, width)

    def forward(self, x):
        return self.layer(x).relu()

class ModelNew(Model):
    def forward(self, x):
        y = super().forward(x)
        y[TILE:] *= 1.01
        return y

rows, width, TILE = 1024, 8192, 64

def get_inputs():
    return [torch.rand(rows, width)]

def get_init_inputs():
    return [width]
"""


def test_a_fault_in_the_second_tile_is_found_kept_reproduced_and_replayed(project):
    project.write("kernels.py", PROBLEM)
    baseline = "--baseline", "known.json", "--update-baseline", "--reason", "a tile"
    outcome = project.check("--in-process", *baseline, OMP_NUM_THREADS="1")
    assert (outcome.status, outcome.verdicts) == (0, {("ModelNew", "float32"): "known"}), outcome.text
    assert "width from 8192 to 128" in outcome.text
    failure = outcome.failures[0]
    assert failure["calls"][-1]["inputs"][0]["shape"] == [65, 128]
    assert "a tile" in (project.folder / "known.json").read_text()
    script = project.python(outcome.out / failure["reproducer"])
    assert (script.returncode, script.stderr.startswith("FAILS: element")) == (1, True), script.stderr
    project.write("fixed.py", PROBLEM.replace("1.01", "1"))
    case = outcome.out / failure["saved_case"]
    assert project("replay", case, "-b", "fixed.py", "--in-process", OMP_NUM_THREADS="1").status == 0


WRITTEN_IN = """
import torch

class Model(torch.nn.Module):
    def forward(self, x):
        return x.mean(1)

class ModelNew(torch.nn.Module):
    def forward(self, x):
        {}

rows, width = 1 << 14, 1000

def get_inputs():
    return [torch.rand(rows, width)]

def get_init_inputs():
    return []
"""


@pytest.mark.parametrize(
    ("code", "verdict", "is_fixed"),
    [
        ("return x.sum(1) / 1000", "pass", True),
        ("return sum(part.sum(1) for part in x.split(1000, 1)) / x.shape[1]", "pass", False),
        ("return x.sum(1) / 1000 * 1.01", "fail", False),
    ],
)
def test_a_size_that_is_written_into_the_kernel_is_kept(project, code, verdict, is_fixed):
    project.write("kernels.py", WRITTEN_IN.format(code))
    outcome = project.check("--in-process", OMP_NUM_THREADS="1")
    assert outcome.verdicts == {("ModelNew", "float32"): verdict}, outcome.text
    assert "to (1024, 1000)" in outcome.text
    assert ("x_1 is 1000: the kernel has that number" in outcome.text) == is_fixed
