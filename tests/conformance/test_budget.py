import numpy as np
import pytest
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.budget import TRAITS, traits_of
from opconform.conformance.generation.cases import cases
from opconform.conformance.generation.edges import specials
from opconform.conformance.generation.generator import CaseGenerator
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs


def drawn(op, compilations, profile="standard", shapes=(), **declared):
    kernel = Kernel(op=op, compilations=compilations, **declared)
    return list(cases(CaseGenerator(builtin_specs()[op], FLOAT32, kernel, profile, 0), shapes))


def made(*arguments, **keywords):
    return [case for case, _ in drawn(*arguments, **keywords)]


def signatures(found):
    return {(case.call.program.text, *((x.values.shape, x.strides) for x in case.operands)) for case in found}


def covered(op, compilations):
    met = set().union(*(traits_of(recipe, case.spec.signature) for case, recipe in drawn(op, compilations)))
    return [trait for trait in TRAITS if trait in met]


@pytest.mark.parametrize("op", ["subtract", "sum", "scatter_add", "fused_sqrt_chain"])
def test_a_cell_spends_its_budget_and_no_more(op):
    found = made(op, 6)
    assert len(signatures(found)) == 6
    assert {"large", "strided"} <= set(covered(op, 6))


def test_the_first_compilations_go_to_the_traits_in_order():
    assert covered("subtract", 5)[:5] == list(TRAITS[:5])


def test_the_profile_scales_the_budget():
    assert len(signatures(made("negative", 8, "quick"))) == 2


def test_one_compilation_holds_every_pair_of_special_values():
    found = made("subtract", 1)
    x, y = (np.concatenate([case.inputs[at] for case in found]).view(np.uint32).tolist() for at in (0, 1))
    bits = specials(FLOAT32).view(np.uint32).tolist()
    assert len(signatures(found)) == 1
    assert {(a, b) for a in bits for b in bits} <= set(zip(x, y, strict=True))


def test_each_variant_comes_before_a_second_shape():
    assert len({case.attrs["variant"] for case in made("augmented_tensor_tensor", 28, "quick")}) == 7


def test_a_scalar_changes_under_one_compilation():
    scalars = [case.inputs[1].tobytes() for case in made("pow", 3) if case.scalar]
    assert len(set(scalars)) > 3


def test_packed_values_keep_to_the_declaration():
    shapes = {x.shape for case in made("subtract", 4, "quick", ranks=(2,), max_length=40) for x in case.inputs}
    assert shapes
    assert all(len(shape) == 2 and max(shape) <= 40 for shape in shapes)


def test_the_users_shapes_are_never_dropped():
    assert (7, 11, 13) in {case.call.out_shape for case in made("negative", 1, "quick", shapes=[(7, 11, 13)])}


def test_each_compilation_meets_many_values():
    found = made("sum", 40, "quick")
    assert len(signatures(found)) == 10
    assert len({case.inputs[0].tobytes() for case in found}) > 100


@pytest.mark.parametrize("seed", range(2))
def test_a_budgeted_variance_is_conclusive(project, seed):
    project.kernels(
        """
        KERNELS = {"var": {"compilations": 12, "allows": ["flush_subnormals"]}}
        def var(x, axis, correction, keepdims):
            return np.var(x, axis, np.float64, ddof=correction, keepdims=keepdims).astype(x.dtype)
        """
    )
    (cell,) = project("run", "-b", "kernels.py", "--dtype", "float32", "--seed", str(seed)).results["cells"]
    assert (cell["verdict"], cell["compilations"]) == ("pass", 12)


def test_each_reproducer_of_a_compiler_stands_alone(project):
    project.kernels(
        """
        KERNELS = {"negative": {"compilations": 16}}
        vectorized = []
        def negative(x):
            if x.size > 1000:
                vectorized.append(True)
                return np.where(x == 1, x, 0 - x)
            return 0 - x if vectorized else -x
        """
    )
    outcome = project.check()
    assert {failure["check"] for failure in outcome.failures} == {"value", "zero_sign"}
    assert [project.python(outcome.out / failure["reproducer"]).returncode for failure in outcome.failures] == [1, 1]


def test_reports_say_what_was_covered_whatever_the_hash_seed(project):
    project.kernels(
        'KERNELS = {"sum": {"compilations": 40}}\nsum = lambda x, axis, keepdims: x.sum(axis, None, None, keepdims)'
    )
    first = project.check(PYTHONHASHSEED="1")
    (cell,) = first.results["cells"]
    assert (cell["verdict"], cell["compilations"]) == ("pass", 10)
    assert f"covered: {', '.join(cell['covered'])}" in " ".join(first.text.split())
    assert "10 compilation(s)" in (first.out / "junit.xml").read_text()
    assert project.check(PYTHONHASHSEED="2").results["cells"][0]["digest"] == cell["digest"]


def test_a_smaller_budget_fails_the_gate(project):
    project.kernels('KERNELS = {"negative": {"compilations": 8}}\nnegative = np.negative')
    assert project.check("--baseline", "base.json", "--update-baseline", "--reason", "first").status == 0
    project.kernels('KERNELS = {"negative": {"compilations": 4}}\nnegative = np.negative')
    assert project.check("--baseline", "base.json").changes == {("negative", "narrowed")}
