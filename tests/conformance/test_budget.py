import numpy as np
import pytest
from opconform.backends.protocol import Kernel
from opconform.conformance.generation.budget import TRAITS, Coverage, within_budget
from opconform.conformance.generation.cases import cases, generator_for
from opconform.conformance.generation.edges import specials
from opconform.spec.dtypes import FLOAT32
from opconform.spec.loading.registry import builtin_specs


def made(op, compilations, profile="standard", shapes=(), **declared):
    kernel = Kernel(op=op, compilations=compilations, **declared)
    generator = generator_for(builtin_specs()[op], FLOAT32, kernel, profile, 0)
    return [case for case, _ in cases(generator, shapes)]


def signatures(found):
    return {(case.call.program.text, *((x.values.shape, x.strides) for x in case.operands)) for case in found}


def covered(found):
    coverage = Coverage()
    for case in found:
        coverage.add(case)
    return coverage.joined([])


@pytest.mark.parametrize("op", ["subtract", "sum", "scatter_add", "fused_sqrt_chain"])
def test_a_cell_spends_its_budget_and_no_more(op):
    found = made(op, 6)
    assert len(signatures(found)) == 6
    assert {"large", "strided"} <= set(covered(found))


def test_the_first_compilations_go_to_the_traits_in_order():
    assert covered(made("subtract", 5))[:5] == list(TRAITS[:5])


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
    assert (7, 11, 13) in {case.shape for case in made("negative", 1, "quick", shapes=[(7, 11, 13)])}


def test_a_budget_only_leaves_cases_of_a_reduction_out():
    def contents(found):
        return [(case.attrs, case.inputs[0].tobytes()) for case in found]

    every, some = contents(made("sum", None, "quick")), contents(made("sum", 40, "quick"))
    assert 10 <= len(some) < len(every)
    assert all(case in every for case in some)


def test_a_loose_case_that_a_budget_keeps_is_outweighed_at_no_cost():
    kernel = Kernel(op="silu", mode="fused", compilations=1, allows=("flush_subnormals",))
    generator = generator_for(builtin_specs()["silu"], FLOAT32, kernel, "standard", 0)
    loose = generator.filled(generator.recipe({"...": (300,)}, np.float32([1e-40])), generator.rng)
    found = [case for case, _ in within_budget(generator, [(loose, None)], ())]
    assert [case.tally for case in found] == [(0, 300), (300, 300), (300, 300)]
    assert len(signatures(found)) == 1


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
