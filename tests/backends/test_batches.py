"""Many calls in one trip to the worker: each reply, death and time limit must belong to the right call."""

import numpy as np
import pytest
from opconform.backends.instrumentation.memory import Guarded, same_bytes
from opconform.backends.worker import client as client_module
from opconform.backends.worker.client import Client
from opconform.conformance.checking.judge import Judge
from opconform.conformance.generation.case import Case
from opconform.conformance.plan import Plan
from opconform.conformance.running.session import Session
from opconform.oracle.comparison import Kind
from opconform.oracle.results import ONLY_RESULT
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs

ORDERS = """
import os, time
def negative(x):
    order = x.flat[0]
    if order == 100: raise ValueError("asked to")
    if order == 101: os._exit(3)
    if order == 102: time.sleep(999)
    if order == 103: time.sleep(0.4)
    if order == 104: return -x[:1]
    if order == 105: os.closerange(3, 64)
    return -x if order < 106 else x + 0
"""
NEGATIVE = builtin_specs()["negative"]


def calls(*orders, size=3):
    return [Case(NEGATIVE, DTYPES["int32"], (np.full(size, n, np.int32),), ((),), {}).call for n in orders]


@pytest.fixture
def client(tmp_path, monkeypatch):
    monkeypatch.setattr(client_module, "COMPILE_SECONDS", 10)
    (tmp_path / "orders.py").write_text(ORDERS)
    started = Client(str(tmp_path / "orders.py"), builtin_specs().signatures(), settings={}, timeout=2)
    yield started
    started.close()


def outcomes(observations):
    return [seen.results[ONLY_RESULT].tolist()[:2] if seen.results else seen.status for seen in observations]


@pytest.mark.parametrize(("order", "status"), [(101, "crash"), (102, "timeout"), (105, "crash")])
def test_the_calls_before_a_death_keep_their_replies(client, order, status):
    seen = client.observe(0, calls(1, 100, 2, 104, 3, 4, order, 5))
    assert outcomes(seen) == [[-1, -1], "raised", [-2, -2], [-104], [-3, -3], [-4, -4], status]
    assert outcomes(client.observe(0, calls(6, 101))) == [[-6, -6], "crash"]
    assert outcomes(client.observe(0, calls(101, 7))) == ["crash"]


def test_the_time_limit_is_for_each_call(client):
    client.observe(0, calls(1))
    assert outcomes(client.observe(0, calls(*[103] * 7))) == [[-103, -103]] * 7


def test_what_does_not_fit_the_shared_memory_arrives_too(client):
    seen = client.observe(0, calls(1, 2, 3, 4, size=2**22), limit=60)
    assert [(each.results[ONLY_RESULT].min(), each.results[ONLY_RESULT].max(), each.faults) for each in seen] == [
        (-n, -n, []) for n in range(1, 5)
    ]


def test_a_sighting_outlasts_the_next_batch(client):
    judge = Judge(client, 0, NEGATIVE)
    observed = judge.sight(calls(200), Kind("value", "negative", "moderate"))
    judge.observe(calls(1))
    assert observed.seen.results[ONLY_RESULT].tolist() == [200] * 3


@pytest.mark.parametrize("size", [5, 2**16, 2**16 + 3])
def test_one_changed_byte_shows_wherever_it_is(size):
    values = np.arange(size).astype(np.uint8)
    for at in (0, size // 2, size - 1):
        operand = Guarded(values.shape, values.dtype, (1,), 0, 0, values)
        assert (operand.changed(), operand.strayed()) == (False, False)
        operand.array[at] ^= 1
        assert (operand.changed(), operand.strayed()) == (True, False)
    assert not same_bytes(values, values[:-1])


@pytest.mark.parametrize("stride", [1, -1, 2])
def test_one_stray_byte_shows_wherever_it_is(stride):
    values = np.zeros(2**16, np.uint8)
    for side in range(4):
        operand = Guarded(values.shape, values.dtype, (stride,), 0, side, values)
        span = (values.size - 1) * abs(stride) + 1
        operand.buffer[(0, operand.boundary - 1, operand.boundary + span, -1)[side]] ^= 1
        assert (operand.changed(), operand.strayed()) == (False, True)


@pytest.mark.parametrize("op", ["sqrt", "scatter_add", "softmax"])
@pytest.mark.slow
def test_a_cell_that_takes_over_its_siblings_cases_ends_as_it_would_alone(op):
    def last_cell(*modes):
        with Session(Plan(modes=modes, profile="quick", in_process=True)) as session:
            cell = [session.check(("numpy", op, "float32", mode)) for mode in modes][-1]
        cell.seconds = 0
        return cell

    assert last_cell("eager", "graph") == last_cell("graph")
