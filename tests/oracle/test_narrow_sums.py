"""Long rows in `low_precision`: the sets hold what float16 accumulators give in the worst orders, and still decide.

float64 holds any sum of float16 values exactly, so these evaluations are exact but for the roundings that they choose.
"""

from itertools import product

import numpy as np
import pytest
from legal_trials import SPECS
from opconform.oracle import assert_conforms
from opconform.oracle.evaluation import Evaluation
from opconform.spec.dtypes import FLOAT32
from opconform.spec.relaxations import Relaxations

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_length = pytest.mark.parametrize("count", [3, 70, 768, 2500, 9000])


def half(x):
    return np.asarray(x).astype(np.float16).astype(np.float64)


def leaning(x):
    """The last axis is one of three accumulators: always float16, and float16 only where that loses, or gains."""
    narrow = half(x)
    return np.where((narrow - x) * np.array([0, -1, 1]) >= 0, narrow, x)


def rows_of(count, seed=0):
    rng = np.random.default_rng([count, seed])
    normal, first = rng.standard_normal(count), np.arange(count) == 0
    rows = [
        normal, normal**2, -(normal**2), np.exp(normal - normal.max()), np.exp(4 * normal - 4 * normal.max()),
        normal + 3, normal * 2.0**-9, normal**2 * 2.0**-18, np.ones(count), np.full(count, 1 + 2.0**-10),
        rng.uniform(1, 2, count), np.where(rng.random(count) < 0.01, 16, normal / 8), np.sign(normal),
        np.where(first, 1, 2.0**-11), np.where(first, 1, 2.0**-11 + 2.0**-21), np.where(first, 1, 2.0**-12),
        np.where(first, 1, -(2.0**-12) - 2.0**-22), np.where(first, 512, 0),
        2.0 ** (np.arange(count) // 1024 - 11) * (1 + 2.0**-10) + first,
    ]  # fmt: skip
    return half(rows)


def in_orders(rows):
    """As [term, row, order, accumulator]."""
    ascending, by_size = np.sort(rows), np.take_along_axis(rows, np.argsort(-np.abs(rows)), 1)
    largest_first = np.roll(ascending, rows.shape[1] // 16 + 1, axis=1)
    orders = np.stack([rows, ascending, ascending[:, ::-1], by_size, largest_first], axis=-1)
    return np.moveaxis(orders, 1, 0)[..., None].repeat(3, axis=-1)


def chain(terms):
    total = terms[0]
    for x in terms[1:]:
        total = leaning(total + x)
    return total


def blocked(terms, length):
    padding = np.zeros((-len(terms) % length, *terms.shape[1:]))
    return chain(chain(np.concatenate([terms, padding]).reshape(-1, length, *terms.shape[1:]).swapaxes(0, 1)))


def welford(terms):
    mean, spread = terms[0], np.zeros(terms.shape[1:])
    for count, x in enumerate(terms[1:], 2):
        before = leaning(x - mean)
        mean = leaning(mean + leaning(before / count))
        spread = leaning(spread + leaning(before * leaning(x - mean)))
    return mean, spread


def sets_of(op, *inputs, allows=()):
    spec, inputs = SPECS[op], [x.astype(np.float32) for x in inputs]
    attrs = {**spec.defaults, **({"axis": -1} if "axis" in spec.attrs else {})}
    evaluation = Evaluation(spec, FLOAT32, inputs, attrs, Relaxations(frozenset(allows), mode="low_precision"))
    ((_, sets),) = evaluation.results[0].accepted(FLOAT32)
    return sets


def assert_inside(op, rows, *results):
    sets = sets_of(op, rows)
    for column in np.concatenate([x.reshape(len(rows), -1) for x in results], axis=1).T:
        inside = sets.holds(column.astype(np.float32), np.arange(len(rows)))
        assert inside.all(), (op, np.flatnonzero(~inside), column[~inside], [end[~inside] for end in sets.spans[0]])


@each_length
def test_the_worst_orders_are_accepted(count):
    rows = rows_of(count)
    terms = in_orders(rows)
    sums, (running, spread) = [chain(terms), blocked(terms, 3), blocked(terms, 64)], welford(terms)
    means = [*(leaning(total / count) for total in sums), chain(leaning(terms / count)), running]
    two_pass = chain(leaning(leaning(terms - means[0]) ** 2))
    assert_inside("sum", rows, *sums)
    assert_inside("mean", rows, *means)
    assert_inside("var", rows, leaning(spread / count), leaning(two_pass / count))


def test_a_flushing_accumulator_may_lose_each_difference():
    row = np.resize([1.5 * 2.0**-14, -(2.0**-14)], (1, 2000))
    for op in ("sum", "mean"):
        assert sets_of(op, row, allows=["flush_subnormals"]).holds(np.zeros(1, np.float32), np.arange(1)).all()


@pytest.mark.parametrize("count", [768, 4096, 16384])
@pytest.mark.parametrize(
    ("op", "share"), [("softmax", 1), ("log_softmax", 1), ("logsumexp", 1), ("rms_norm", 1), ("layer_norm", 0.9)]
)
def test_normal_rows_are_decisive(op, count, share):
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal((4, count)), *(rng.standard_normal(count) for _ in SPECS[op].inputs[1:])]
    assert sets_of(op, *inputs).decisive().mean() >= share - 0.01


@pytest.mark.parametrize(
    ("row", "low", "high"),
    [
        (np.ones(16384), 2048, 16384 * 2.3),
        (np.append(1, np.full(100_000, 2.0**-24)), 1, 1.4),
        (np.append(-1, np.full(100_000, -(2.0**-24))), -1.4, -1),
        (np.append(1024, np.full(1000, 0.75)), 1024 + 249, 2048 + 750),
    ],
)
def test_a_long_sum_keeps_what_no_order_can_lose(row, low, high):
    (least,), (most,) = sets_of("sum", row[None]).spans[0]
    assert low - 0.002 * abs(low) <= least
    assert most <= high + 0.002 * abs(high)


def test_one_long_chain_can_halve_the_denominator_of_softmax():
    """So no set decides such a row that admits every order."""
    flat = np.ones((4096, 3))
    assert chain(flat)[0] == 2048
    x = np.random.default_rng(0).standard_normal(16384)
    terms = in_orders(half([np.exp(x - x.max())]))
    assert chain(terms).min() < terms[:, 0, 0, 0].sum() / 2


def in_two_levels(terms):
    return blocked(terms, 128)


def merged_welford(terms):
    """Blocks of 128, which Chan's formula then merges one by one."""
    means, spreads = welford(terms.reshape(-1, 128, *terms.shape[1:]).swapaxes(0, 1))
    mean, spread = means[0], spreads[0]
    for count, (other, own) in enumerate(zip(means[1:], spreads[1:], strict=True), 2):
        gap = leaning(other - mean)
        mean = leaning(mean + leaning(gap / count))
        spread = leaning(spread + leaning(own + leaning(leaning(gap * gap) * 128 * (count - 1) / count)))
    return mean, spread


def normalised(op, rows, add, is_running=False):
    """As [row, order and accumulator, element], with the statistics from `add`."""

    def by_row(statistic):
        return statistic.reshape(len(rows), -1, 1)

    x, count = rows[:, None], rows.shape[1]
    if op == "softmax":
        weights = half(np.exp(half(rows - rows.max(1, keepdims=True))))
        return weights[:, None] / by_row(add(in_orders(weights)))
    if op == "rms_norm":
        squares = in_orders(half(rows**2))
        return x / np.sqrt(by_row(merged_welford(squares)[0] if is_running else add(squares) / count) + 1e-6)
    terms = in_orders(rows)
    mean = leaning(add(terms) / count)
    mean, spread = merged_welford(terms) if is_running else (mean, add(leaning(leaning(terms - mean) ** 2)))
    return (x - by_row(mean)) / np.sqrt(by_row(spread / count) + 1e-5)


def is_accepted(op, rows, results):
    count = rows.shape[1]
    sets = sets_of(op, rows, *[np.ones(count), np.zeros(count)][: len(SPECS[op].inputs) - 1])
    return all(sets.holds(x.ravel().astype(np.float32), np.arange(rows.size)).all() for x in results.swapaxes(0, 1))


@pytest.mark.parametrize("count", [768, 12288])
@pytest.mark.parametrize(
    ("op", "is_running"), [("softmax", False), *product(("rms_norm", "layer_norm"), (False, True))]
)
def test_a_layer_may_add_in_float16_by_blocks(op, is_running, count):
    rows = rows_of(count)
    assert is_accepted(op, rows, normalised(op, rows, in_two_levels, is_running))


@pytest.mark.parametrize("op", ["softmax", "rms_norm", "layer_norm"])
def test_a_layer_may_not_lose_half_of_a_sum(op):
    row = np.resize([1.0, 1.0 if op == "softmax" else -1.0], (1, 4096))
    assert not is_accepted(op, row, normalised(op, row, chain))


@pytest.mark.slow
def test_a_norm_that_divides_its_own_sum_is_held_to_the_same_depth(tmp_path):
    (tmp_path / "norm.yaml").write_text(
        "op: own_norm\nsummary: a norm\noperands: {x: [..., n]}\ndtypes: [float32]\n"
        "formula: x * rsqrt(sum(x * x, axis=-1, keepdims=True) / n)\n"
    )
    row = half(np.random.default_rng(0).standard_normal((1, 8192)))
    squares, given = in_orders(half(row**2)), ("own_norm", [row.astype(np.float32)])
    for total in (*in_two_levels(squares).ravel()[:6], *8192 * merged_welford(squares)[0].ravel()[:6]):
        assert_conforms(*given, (row / np.sqrt(total / 8192)).astype(np.float32), mode="low_precision", specs=tmp_path)
    with pytest.raises(AssertionError, match="allowed"):
        assert_conforms(*given, (1.3 * row).astype(np.float32), mode="low_precision", specs=tmp_path)


@pytest.mark.parametrize(
    ("op", "normalises"),
    [("softmax", True), ("logsumexp", True), ("layer_norm", True), ("attention", True), ("mean", False),
     ("fused_sum_chain", False), ("fused_sqrt_chain", False)],
)  # fmt: skip
def test_which_programs_normalise(op, normalises):
    spec = SPECS[op]
    assert spec.program_in(FLOAT32, spec.variants(FLOAT32, spec.defaults)[0]).normalises == normalises
