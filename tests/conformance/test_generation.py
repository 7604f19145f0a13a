import numpy as np
import pytest
from cells import declaration
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.case import Case
from opconform.conformance.generation.cases import cases
from opconform.conformance.generation.generator import CaseGenerator
from opconform.spec.dtypes import DTYPES
from opconform.spec.loading.registry import builtin_specs

SPECS = builtin_specs()


def generator(op, dtype="float32", profile="quick", seed=0, **declared):
    return CaseGenerator(SPECS[op], DTYPES[dtype], declaration(SPECS, op, **declared), profile, seed)


def fingerprint(generator_of):
    return [([x.tobytes() for x in case.inputs], case.layouts, case.attrs) for case, _ in cases(generator_of)]


@pytest.mark.parametrize("op", ["pow", "sum", "scatter_nd_add", "csr_while", "random_program", "matmul", "take"])
def test_cases_depend_on_the_seed_alone(op):
    assert fingerprint(generator(op)) == fingerprint(generator(op)) != fingerprint(generator(op, seed=1))


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("floor_divide", "int8"),
        ("assign_mod", "int64"),
        ("divide", "uint8"),
        ("pow", "int16"),
        ("igamma", "bfloat16"),
        ("scatter_div", "int8"),
        ("scatter_nd_update", "bool"),
        ("bitwise_left_shift", "int64"),
        ("astype", "bfloat16"),
        ("gather_nd", "bool"),
    ],
)
def test_the_domain_is_kept_without_losing_cases(op, dtype):
    generator_of = generator(op, dtype)
    built = [case for case, _ in cases(generator_of)]
    assert (generator_of.unmade, len(built) > 150) == (0, True)
    with np.errstate(all="ignore"):
        assert all(map(generator_of.admits, built))


@pytest.mark.parametrize(
    "op",
    ["add", "assign_pow", "sum", "scatter_add", "scatter_nd_add", "fused_sqrt_chain", "matmul", "gather_nd", "take"],
)
@pytest.mark.parametrize(
    "declared",
    [
        {"ranks": [1], "max_length": 100},
        {"ranks": [2], "multiple_of": 16, "contiguous": True},
        {"ranks": [3, 4], "multiple_of": [2, 8], "max_length": 64},
        {"multiple_of": 128},
    ],
    ids=str,
)
def test_cases_stay_inside_a_declaration(op, declared):
    generator_of = generator(op, **declared)
    calls = [case.call for case, _ in cases(generator_of)]
    assert len(calls) > 100
    assert all(map(generator_of.takes, calls))
    shapes = {call.operands[0].values.shape for call in calls}
    assert {len(shape) for shape in shapes} <= set(declared.get("ranks", range(1, 9)))
    assert max(map(max, shapes)) <= declared.get("max_length", np.inf)


def test_a_written_operand_never_overlaps_itself():
    for case, _ in cases(generator("assign_add", profile="standard")):
        ref = case.call.operands[0]
        assert 0 not in ref.strides
        if ref.values.size < 5000:
            offsets = np.tensordot(ref.strides, np.indices(ref.values.shape), 1) if ref.strides else [0]
            assert np.unique(offsets).size == ref.values.size


def test_every_input_is_tried_where_that_is_cheap():
    seen = np.concatenate([case.inputs[0].ravel().view(np.uint16) for case, _ in cases(generator("sqrt", "bfloat16"))])
    assert np.unique(seen).size == 2**16


def test_a_cut_on_which_only_the_forward_op_is_undefined_is_refused():
    spec, dtype = SPECS["batch_norm_backward"], DTYPES["float32"]
    kernel = Kernel(op=spec.name, mode="fused", allows=("finite_inputs",))
    generator, attrs = CaseGenerator(spec, dtype, kernel, "quick", 0), spec.with_defaults({"training": True})

    def of_batch(length):
        inputs = tuple(np.ones((length, 1) if name in ("x", "grad") else 1, np.float32) for name in spec.inputs)
        return Case(spec, dtype, inputs, ((),) * 6, attrs, kernel.relaxations)

    assert generator.admits(of_batch(2)) and not generator.admits(of_batch(1))
