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
