"""Models of real sizes are made small, and still run."""

from types import ModuleType

import pytest
from opconform.spec.errors import UsageError

pytestmark = [pytest.mark.frameworks, pytest.mark.xdist_group("frameworks")]
torch = pytest.importorskip("torch")
scaling = pytest.importorskip("opconform.backends.tracing.scaling")
kernelbench_entry = pytest.importorskip("opconform.backends.tracing.kernelbench").kernelbench_entry
nn = torch.nn

PROBLEM = """
import torch
from torch import nn

class Model(nn.Module):
    def __init__(self, channels, kernel_size, num_groups, shift_shape):
        super().__init__()
        conv = nn.Conv2d(3, channels, kernel_size)
        self.layers = nn.Sequential(conv, nn.GroupNorm(num_groups, channels), nn.Dropout())
        self.shift = nn.Parameter(torch.randn(shift_shape))

    def forward(self, x):
        return self.layers(x) + self.shift

ModelNew = Model
batch, channels, kernel_size, num_groups = {batch}, {channels}, 8, {groups}
shift_shape = (channels, 1, 1)

def get_inputs():
    return [torch.rand(batch, 3, {side}, {side})]

def get_init_inputs():
    return [channels, kernel_size, num_groups, shift_shape]
"""


def problem(**sizes):
    module = ModuleType("problem")
    exec(PROBLEM.format(**sizes), vars(module))
    return module


def test_a_problem_of_terabytes_is_built_small_and_alike_each_time():
    entry, again = (kernelbench_entry(problem(batch=4096, channels=8192, groups=512, side=9999)) for _ in "12")
    kernel, reference, (x,) = entry["kernel"], entry["reference"], entry["example"]
    conv, norm, _ = reference.layers
    assert scaling.PARAMETERS // 2 < sum(p.numel() for p in reference.parameters()) <= scaling.PARAMETERS
    assert (conv.kernel_size, norm.num_channels // norm.num_groups, x.shape[2] % 2) == ((8, 8), 4, 1)
    assert reference(x)[:, 0].numel() * 3 * 64 <= scaling.ELEMENTS
    assert torch.equal(kernel(x), again["reference"](*again["example"]))
    assert f"channels from 8192 to {conv.out_channels}" in entry["notes"][0]
    assert f"the input from (4096, 3, 9999, 9999) to {tuple(x.shape)}" in entry["notes"][0]
    assert (reference.training, "dropout" in entry["notes"][1]) == (True, True)


def test_a_problem_that_fits_keeps_its_sizes():
    entry = kernelbench_entry(problem(batch=5, channels=6, groups=3, side=12))
    assert (entry["example"][0].shape, len(entry["notes"])) == ((5, 3, 12, 12), 1)


def test_a_constant_of_the_kernel_keeps_its_value_beside_an_equal_size():
    module = problem(batch=5, channels=1024, groups=4, side=12)
    module.BLOCK = 1024
    kernelbench_entry(module)
    assert module.channels < module.BLOCK == 1024


def test_a_file_without_a_part_is_refused():
    module = problem(batch=5, channels=6, groups=3, side=12)
    del module.ModelNew
    with pytest.raises(UsageError, match="also needs ModelNew"):
        kernelbench_entry(module)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads, self.depth = 8, 64
        self.table, self.norm, self.qkv = nn.Embedding(3000, 512), nn.LayerNorm(512), nn.Linear(512, 3 * 512)

    def forward(self, ids):
        return self.qkv(self.norm(self.table(ids))).view(-1, 3, self.heads, self.depth).sum(1).flatten(1) + self.table(
            ids
        )


def test_large_modules_are_copied_and_cut_with_their_indices():
    large, ids = Block(), torch.tensor([0, 7, 2999])
    kernel, reference, (cut,), notes = scaling.scaled_down(large, large, (ids,))
    assert sum(p.numel() for p in reference.parameters()) <= scaling.PARAMETERS
    assert torch.equal(kernel(cut), reference(cut))
    assert reference(cut).shape == (3, reference.heads * reference.depth)
    assert (large.depth, large.qkv.weight.shape) == (64, (1536, 512))
    assert f"512 to {reference.qkv.in_features}" in notes[0]


def test_small_modules_are_left_alone():
    small, example = nn.Linear(512, 512), (torch.ones(512),)
    assert scaling.scaled_down(small, small, example) == (small, small, example, [])


class Rigid(nn.Linear):
    def forward(self, x):
        return super().forward(x.view(2048)).view(1024)


def test_what_cannot_be_cut_is_refused():
    rigid, example = Rigid(2048, 1024), (torch.ones(2048),)
    with pytest.raises(UsageError, match="does not run with shorter parameters"):
        scaling.scaled_down(rigid, rigid, example)
    with pytest.raises(UsageError, match="only a kernel that is a module"):
        scaling.scaled_down(lambda x: x, rigid, example)


EXTENSION = '''
SOURCE = """
#define BLOCK_SIZE 512
// For a batch of 4096.
y[i] = x[i] / {};
"""
extension = len(SOURCE)

class ModelNew(Model):
    def forward(self, x):
        """Of 4096 images."""
        return extension
'''


def with_extension(folder, number, **sizes):
    (file := folder / "problem.py").write_text(PROBLEM.format(**sizes) + EXTENSION.format(number))
    module = ModuleType("problem")
    module.__file__ = str(file)
    exec(file.read_text(), vars(module))
    return module


def test_a_size_in_the_source_of_an_extension_is_kept_but_not_one_in_a_comment_or_of_a_block(tmp_path):
    entry = kernelbench_entry(with_extension(tmp_path, "48.0f", batch=4096, channels=512, groups=4, side=48))
    batch, _, side, _ = entry["example"][0].shape
    assert (entry["written"], side, batch < 4096) == ([48], 48, True)


def test_one_that_is_too_large_to_keep_is_named(tmp_path):
    with pytest.raises(UsageError, match="ModelNew has 9999 in its code"):
        kernelbench_entry(with_extension(tmp_path, 9999, batch=4096, channels=512, groups=4, side=9999))
