"""Traces a PyTorch reference, and compares its formula with it. A test that imports this is skipped without PyTorch."""

import copy
import math
import random
from pathlib import Path

import numpy as np
import pytest
from opconform.oracle.evaluation import Evaluation
from opconform.spec.dtypes import DTYPES, INT64
from opconform.spec.expressions import Expression
from opconform.spec.loading.registry import Registry, builtin_specs
from opconform.spec.loading.yaml_reader import Document
from opconform.spec.tables import packed_table

torch = pytest.importorskip("torch")
tracer = pytest.importorskip("opconform.backends.tracing.torch_tracer")
nn = torch.nn
M, V, T, IMAGE, VOLUME = (3, 4), (4,), (2, 3, 4), (2, 4, 6, 7), (1, 2, 4, 5, 4)
TABLE = torch.arange(4.0, dtype=torch.float64)


def flat(function):
    return lambda *args: result if isinstance(result := function(*args), tuple | list) else [result]


def held_by(reference):
    state = reference.state_dict(keep_vars=True) if isinstance(reference, nn.Module) else {}
    return {"p_" + name.replace(".", "_"): x for name, x in state.items() if x.is_floating_point()}


def example_of(item):
    """A shape stands for float64 values."""
    return torch.randn(item, dtype=torch.float64) if isinstance(item, tuple) else item


def traced(reference, *example):
    return tracer.trace(flat(reference), dict(zip("xyzwv", map(example_of, example), strict=False)), held_by(reference))


def as_spec(found, dtype):
    data = {"op": "traced", "summary": "a reference", "dtypes": [dtype], "accuracy": {"narrows": True}}
    data |= {"operands": found.operands, "formula": found.formula}
    data |= {"tables": {name: packed_table(values) for name, values in found.tables.items()}}
    data |= {"domain": {"float": found.conditions + found.domain}} if found.conditions + found.domain else {}
    return Registry([Document(Path("traced.yaml"), data, {(): 1})], builtin_specs())["traced"]


def worked_out(text, lengths):
    return int(Expression(str(text), list(lengths))(INT64, lengths))


def shapes_to_try(found):
    """The example's, the shortest that random steps down reach, and some others."""
    draw, lengths = random.Random(0), dict(found.lengths)
    assert all(worked_out(text, lengths) for text in found.conditions)
    yield lengths
    for name in found.lengths:
        tried = (lengths | {name: n} for n in range(1, lengths[name] + 1))
        lengths = next(each for each in tried if all(worked_out(text, each) for text in found.conditions))
    yield lengths
    drawn = ({name: draw.randint(1, n + 3) for name, n in found.lengths.items()} for _ in range(300))
    yield from [each for each in drawn if all(worked_out(text, each) for text in found.conditions)][:2]


def drawn(operand, lengths):
    shape, dtype = [worked_out(n, lengths) for n in operand["shape"]], getattr(torch, operand["dtype"])
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    below = worked_out(operand.get("below", 2 if dtype == torch.bool else 5), lengths)
    if operand.get("holds") == "distinct":
        return torch.randperm(below)[: math.prod(shape)].reshape(shape)
    values = torch.randint(below, shape).to(dtype)
    if "sentinel" in operand and values.numel() > 1:
        values.view(-1)[0] = operand["sentinel"]
    return values


def as_array(tensor):
    dtype = DTYPES[str(tensor.dtype).removeprefix("torch.")].numpy
    return (tensor.detach().double() if tensor.is_floating_point() else tensor).numpy().astype(dtype)


def assert_agrees(reference, *example, tolerance=1e-9):
    torch.manual_seed(0)
    found = traced(reference, *example)
    dtype = next((x["dtype"] for x in found.operands.values() if x["dtype"].startswith(("float", "bfloat"))), "float32")
    spec = as_spec(found, dtype)
    for lengths in shapes_to_try(found):
        args, fresh = (
            [drawn(x, lengths) for x in list(found.operands.values())[: len(example)]],
            copy.deepcopy(reference),
        )
        inputs = [as_array(x) for x in (*args, *held_by(fresh).values())]
        got = Evaluation(spec, DTYPES[dtype], inputs, {}).rounded_once()
        for one, other in zip(got, map(as_array, flat(fresh)(*args)), strict=True):
            assert (one.shape, one.dtype) == (other.shape, other.dtype), (lengths, found.formula)
            np.testing.assert_allclose(
                one.astype(float), other.astype(float), tolerance, tolerance, err_msg=found.formula
            )
    return found


def ids(*shape):
    return torch.zeros(shape, dtype=torch.int64)


def mask(*shape):
    return torch.zeros(shape, dtype=torch.bool)


def attention(q, k, v):
    b, t, _ = q.shape
    q, k, v = (x.view(b, t, 2, -1).transpose(1, 2) for x in (q, k, v))
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])
    scores = scores.masked_fill(~torch.ones(t, t, dtype=torch.bool).tril(), -math.inf)
    return (scores.softmax(-1) @ v).transpose(1, 2).contiguous().view(b, t, -1)


class Doubled(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.detach() * 2
