"""A limit in ULP that is declared for an op with integer results."""

import numpy as np
import pytest
from membership import accepts
from opconform.oracle.comparison import compare_all
from opconform.oracle.evaluation import Evaluation
from opconform.oracle.sets.accepted import Intervals
from opconform.oracle.sets.integer_limits import within_limit
from opconform.spec.dtypes import DTYPES, GROUPS
from opconform.spec.loading.registry import builtin_specs, load_specs
from opconform.spec.relaxations import Relaxations
from programs import evaluation_of_program

INT8 = DTYPES["int8"]
SPECS = """\
op: quantize
operands: {x: [rows, n]}
dtypes: [float]
domain: {float: abs(x) <= 1000}
formula: clip(round(x * 16), -127, 127).astype(int8)
---
op: with_sign
operands: {x: [rows, n]}
dtypes: [float]
formula: return quantize(x), x > 0
---
op: count
operands: {total: [n]}
dtypes: [int8]
formula: assign_add(total, 10)
"""


@pytest.mark.parametrize("dtype", GROUPS["integer"], ids=str)
@pytest.mark.parametrize("ulps", [1, 2.9, 100, 200, 1e30])
def test_the_sets_match_arithmetic_that_does_not_wrap(dtype, ulps):
    least, most = int(dtype.min), int(dtype.max)
    values = [n for n in (least, least + 1, -101, -3, -2, -1, 0, 1, 2, 3, 100, 101, most - 1, most) if n >= least]
    accepted = within_limit(Intervals(dtype, np.array(values, dtype.numpy)), ulps)
    ends = [(max(n - int(ulps), least), min(n + int(ulps), most)) for n in values]
    assert [accepted.allowed(at).spans[0] for at in range(len(values))] == ends
    decisive = [not (low <= 0 <= high or low <= 2 * n <= high) for n, (low, high) in zip(values, ends, strict=True)]
    assert accepted.decisive().tolist() == decisive


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "accepted", "refused"),
    [
        ("add", [np.int8(5), np.int8(4)], {}, np.int8([8, 9, 10]), np.int8([7, 11])),
        ("add", [np.int8(126), np.int8(1)], {}, np.int8([126, 127]), np.int8([-128, 125])),
        ("subtract", [np.uint64(3), np.uint64(3)], {}, np.uint64([0, 1]), np.uint64([2**64 - 1, 2])),
        ("astype", [np.float32(7.9)], {"dtype": "int32"}, np.int32([6, 7, 8]), np.int32([5, 9])),
        ("astype", [np.int64(7)], {"dtype": "uint8"}, np.uint8([6, 7, 8]), np.uint8([5, 9])),
        ("astype", [np.float32(7)], {"dtype": "bool"}, [np.True_], [np.False_]),
        ("less", [np.int8(1), np.int8(2)], {}, [np.True_], [np.False_]),
    ],
)
def test_a_single_op_may_be_off_by_its_limit(op, inputs, attrs, accepted, refused):
    assert all(accepts(op, inputs, result, ulp={op: 1}, **attrs) for result in accepted)
    assert not any(accepts(op, inputs, result, ulp={op: 1}, **attrs) for result in refused)
    assert sum(accepts(op, inputs, result, **attrs) for result in accepted) == 1


def test_questions_that_share_a_memo_keep_their_own_limits():
    inputs, memo = [np.int8([9]), np.int8([1])], {}
    for limit, words in (({}, "10"), ({"add": 2}, "8 to 12"), ({"add": 1}, "9 to 11"), ({"pow": 1}, "10")):
        ((_, accepted),) = (
            Evaluation(builtin_specs()["add"], INT8, inputs, {}, Relaxations(ulp=limit), memo=memo)
            .results[0]
            .accepted(INT8)
        )
        assert accepted.allowed(0).words == words


def test_a_formula_may_be_off_in_its_integers_and_not_in_its_booleans(project):
    given = {"specs": project.write("ops.yaml", SPECS), "ulp": {"with_sign": 1}}
    x, sign = np.float32([[1, -2]]), np.array([[True, False]])
    assert accepts("with_sign", [x], (np.int8([[17, -33]]), sign), **given)
    assert not accepts("with_sign", [x], (np.int8([[18, -32]]), sign), **given)
    assert not accepts("with_sign", [x], (np.int8([[16, -32]]), ~sign), **given)
    assert not accepts("with_sign", [x], (np.int8([[17, -32]]), sign), specs=given["specs"])


def test_a_csr_structure_stays_exact():
    inputs = [np.int64([0, 1]), np.int64([2]), np.int32([7]), (1, 5)]
    given = {"ulp": {"csr_copy": 1}}
    assert accepts("csr_copy", inputs, (*inputs[:2], np.int32([8]), (1, 5)), **given)
    assert not accepts("csr_copy", inputs, (inputs[0], np.int64([3]), *inputs[2:]), **given)


def test_a_variable_carries_its_error_into_the_next_call(project):
    spec = load_specs([project.write("ops.yaml", SPECS)])["count"]
    evaluation = evaluation_of_program(
        spec, spec.formula.program(INT8, {}), [np.int8([0])], Relaxations(ulp={"count": 1}), 2
    )
    for totals, conforms in (((11, 22), True), ((12, 22), False)):
        got = {result.slot: np.int8([totals[result.slot[0]]]) for result in evaluation.results}
        assert compare_all(evaluation, got).conforms == conforms


KERNELS = """
def abs(x):
    size = np.abs(x)
    return np.asarray(np.where(size > 5, size - {off}, size))

def quantize(x):
    q = np.clip(np.rint(x * 16), -127, 127)
    return np.asarray(q - np.sign(q) * np.minimum(np.abs(q), {off})).astype(np.int8)

KERNELS = {{"abs": {{"ulp": {{"abs": {ulp}}}, "dtypes": ["int16"]}}, "quantize": {{"ulp": {{"quantize": {ulp}}}}}}}
"""


@pytest.mark.parametrize(("off", "ulp", "verdict"), [(1, 1, "pass"), (2, 1, "fail"), (0, 40_000, "inconclusive")])
def test_a_run_honours_the_limit(project, off, ulp, verdict):
    project.kernels(KERNELS.format(off=off, ulp=ulp))
    outcome = project.check("--spec", project.write("ops.yaml", SPECS), "--dtype", "int16")
    assert outcome.verdicts["abs", "int16"] == outcome.verdicts["quantize", "float32"] == verdict, outcome.text


@pytest.mark.parametrize(("off", "ulp", "verdict"), [(1, 1, "pass"), (2, 1, "fail"), (0, 40_000, "inconclusive")])
def test_a_sweep_honours_the_limit(project, off, ulp, verdict):
    project.kernels(KERNELS.format(off=off, ulp=ulp))
    specs = project.write("ops/ops.yaml", SPECS).parent
    outcome = project("sweep", "-b", "kernels.py", "--spec", specs, "--op", "abs", "--dtype", "int16")
    assert outcome.verdicts == {("abs", "int16"): verdict}, outcome.text
