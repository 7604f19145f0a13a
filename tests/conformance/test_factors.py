"""Every op meets real shapes and the factors of its signature, inside what its spec and its kernel declare."""

import numpy as np
import pytest
from cells import declaration
from opconform.conformance.checking.evidence import Evidence
from opconform.conformance.generation.cases import cases
from opconform.conformance.generation.generator import CaseGenerator
from opconform.conformance.generation.invalid import invalid_cases
from opconform.conformance.generation.layouts import LAYOUT_LEVELS, OFFSETS
from opconform.conformance.generation.limits import Lengths
from opconform.oracle import OpconformError, evaluate
from opconform.spec.dtypes import FLOAT32
from opconform.spec.errors import SpecError, UsageError
from opconform.spec.loading.registry import builtin_specs, load_specs

SPECS = builtin_specs()
GROUPED = "{op: f, operands: {q: [t, h * g, d], k: [t, h, d]}, dtypes: [float32], formula: 'q * g + sum(k)'}"


def generator(op, profile="quick", specs=SPECS, **declared):
    return CaseGenerator(specs[op], FLOAT32, declaration(specs, op, **declared), profile, 0)


def own(project, text, **declared):
    return generator("f", specs=load_specs([project.write("f.yaml", text)]), **declared)


def called_sizes(of):
    """Read off the arrays, and not taken from the recipes."""
    return [of.signature.sizes_of(case.inputs, case.attrs) for case, _ in cases(of)]


def test_attention_meets_the_shapes_of_real_models():
    sizes = [row.sizes for row in generator("attention", "standard").array.rows]
    for depth in (64, 128):
        real = [x for x in sizes if x["depth"] == x["width"] == depth]
        assert any(x["queries"] >= 16 and x["keys"] >= 16 for x in real)
        assert max(x["keys"] for x in real) > 2048 < max(x["queries"] for x in real)
    assert any(x["depth"] == 128 and x["queries"] > 1024 < x["keys"] for x in sizes)
    assert all(max(x[name] for x in sizes) > 2**16 for name in ("queries", "keys", "depth", "width"))


@pytest.mark.parametrize("op", ["negative", "add", "sum", "matmul", "scatter_nd_add", "layer_norm"])
def test_a_standard_cell_covers_every_pair(op):
    array = generator(op, "standard").array
    rows = frozenset(each.row for row in array.rows for each in (row, *row.relaid))
    (pairs, all_pairs), (triples, all_triples) = array.coverage(rows)
    assert pairs == all_pairs and triples > 0.85 * all_triples
    assert array.coverage(frozenset(range(20)))[0][0] < pairs / 2


def test_large_arrays_meet_each_kind_of_layout():
    large = [case for case, _ in cases(generator("negative", "standard")) if case.elements > 2**18]
    traits = {trait for case in large if case.inputs[0].ndim == 2 for trait in case.layouts[0]}
    assert all(traits & set(by_rank[1]) for kind, by_rank in LAYOUT_LEVELS.items() if kind != "repeated")
    assert traits & set(OFFSETS)
    assert len({case.layouts for case in large if case.elements > 2**20}) == 3
    dense = [case for case, _ in cases(generator("negative", "standard", contiguous=True)) if case.elements > 2**18]
    assert {trait for case in dense for layout in case.layouts for trait in layout} <= set(OFFSETS)


def test_any_operands_share_memory(project):
    of = own(project, "{op: f, operands: {a: [...], b: [...], c: [...]}, dtypes: [float32], formula: a + b + c}")
    calls = [case.call for case, _ in cases(CaseGenerator(of.spec, FLOAT32, of.kernel, "standard", 0))]
    pairs = {(0, 1), (0, 2), (1, 2)}
    assert {(x.same_as, at) for call in calls for at, x in enumerate(call.operands) if x.same_as is not None} == pairs
    assert {(x.beside[0], at) for call in calls for at, x in enumerate(call.operands) if x.beside} == pairs


def test_dims_hold_in_every_case_and_each_listed_length_comes():
    sizes = called_sizes(
        generator("attention", dims={"depth": [64, 128], "keys": {"min": 1, "multiple_of": 16, "max": 256}})
    )
    assert len(sizes) > 200
    assert {x["depth"] for x in sizes} == {64, 128}
    assert {16, 256} <= {x["keys"] for x in sizes} <= set(range(16, 257, 16))


@pytest.mark.parametrize(("op", "name"), [("matmul", "k"), ("scatter_add", "rows"), ("take", "count"), ("add", "...")])
def test_dims_name_the_dimensions_of_a_shape_rule(op, name):
    lengths = {n for x in called_sizes(generator(op, dims={name: [5, 24]})) for n in np.ravel(x[name]).tolist()}
    assert lengths == {5, 24}


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ('"dims": {"dept": [64]}', "did you mean 'depth'"),
        ('"dims": {"depth": {"minimum": 1}}', "did you mean 'min'"),
        ('"dims": {"depth": {"min": 17, "max": 31, "multiple_of": 16}}', "leaves depth no length"),
        ('"dims": {"depth": []}', "whole numbers"),
        ('"dims": [64]', '"dims" maps names'),
        ('"dims": {"queries": [4096], "keys": [8192]}', "past the limit"),
        ('"dims": {"depth": [24, 32]}, "multiple_of": 16', "lists depth = 24"),
        ('"out": ["stride"]', "did you mean 'strided'"),
    ],
)
def test_a_wrong_declaration_is_refused(project, declared, words):
    project.kernels(f'KERNELS = {{"attention": {{{declared}}}}}\ndef attention(q, k, v, out): ...')
    outcome = project.check()
    assert (outcome.status, words in " ".join(outcome.text.split())) == (2, True), outcome.text


def test_large_dims_leave_the_other_axes_short():
    of = generator("matmul", dims={"m": [1], "k": [512], "n": [512]})
    sizes = [max(x.size for x in case.inputs) for case, _ in cases(of)]
    assert len(sizes) > 20 and max(sizes) <= 2**22


def test_a_domain_keeps_a_dimension_long(project):
    sizes = called_sizes(own(project, "{op: f, like: matmul, domain: {all: m <= n}}", dims={"k": [64]}))
    assert max(x.get("m", 1) for x in sizes) > 128


def test_a_budget_has_each_declared_out():
    calls = [case.call for case, _ in cases(generator("add", "standard", compilations=12, out=("strided", "aliased")))]
    assert {out.same_as is None for call in calls for out in call.outs} == {True, False}


def test_a_product_of_dimensions_keeps_to_a_declaration(project):
    of = own(project, GROUPED, multiple_of=[4, 1], dims={"g": [1, 3]})
    sizes = [x for x in called_sizes(of) if x["h"]]
    assert len(sizes) > 100
    assert ({x["g"] for x in sizes}, {x["h"] % 4 for x in sizes}) == ({1, 3}, {0})


def test_a_domain_relates_dimensions(project):
    text = "{op: f, like: matmul, domain: {all: [m <= n, k % 24 == 0 and k > 0]}}"
    sizes = called_sizes(own(project, text))
    assert len(sizes) > 200
    assert all(x.get("m", 1) <= x.get("n", 1) and x["k"] % 24 == 0 < x["k"] for x in sizes)
    with pytest.raises(OpconformError, match="only defined where k % 24"):
        evaluate("f", np.ones((2, 5)), np.ones((5, 2)), specs=project.folder)


def test_attributes_are_sizes_or_depend_on_shapes(project):
    attrs = "k: {default: 1, range: [1, n]}, g: {default: 2, range: [2, 5]}, axis: {default: -1, axis_of: x}"
    text = f"{{op: f, signature: {{attrs: {{{attrs}}}}}, operands: {{x: [..., g * n]}}, dtypes: [float32], "
    of = own(project, text + "formula: 'sum(x[..., :k], axis=axis)'}")
    sizes = called_sizes(of)
    assert all(1 <= x["k"] <= x["n"] for x in sizes)
    assert any(x["k"] == x["n"] > 100 for x in sizes) and any(1 < x["k"] < x["n"] for x in sizes)
    assert {x["g"] for x in sizes} == {2, 3, 4, 5}
    assert {x["axis"] for x in sizes} >= {-2, -1, 0, 1, 2}


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("domain: {all: x < n}", "not on both"),
        ("signature: {attrs: {k: {default: 1, range: [1, m]}}}", "unknown name 'm'"),
        ("signature: {attrs: {k: {default: 1, range: [5, 2]}}}", "must ascend"),
        ("signature: {attrs: {k: {default: 1, range: [2, 5]}}}", "default of k must be"),
        ("signature: {attrs: {k: {default: 1, axis_of: y}}}", "unknown operand 'y'"),
        ("signature: {attrs: {k: {default: 1, values: [2], range: [1, 2]}}}", "takes one of"),
    ],
)
def test_a_wrong_spec_is_refused(project, more, words):
    with pytest.raises((SpecError, UsageError), match=words):
        own(project, f"{{op: f, operands: {{x: [n]}}, dtypes: [float32], formula: x + 1, {more}}}")


FORTRAN_OUT = """
def negative(x, out):
    if out.flags.f_contiguous and not out.flags.c_contiguous:
        out.T.reshape(-1)[...] = np.negative(x).reshape(-1)
        return out
    return np.negative(x, out=out)
"""
CLEARED_OUT = "def add(x, y, out):\n    out[...] = x\n    out += y\n    return out\n"


@pytest.mark.parametrize(
    ("op", "code", "kind"), [("negative", FORTRAN_OUT, "strided"), ("add", CLEARED_OUT, "aliased")]
)
def test_out_is_plain_unless_declared(project, op, code, kind):
    other = {"strided": "aliased", "aliased": "strided"}[kind]
    project.kernels(f"KERNELS = {{{op!r}: {{'out': [{other!r}]}}}}\n{code}")
    assert project.check().status == 0
    project.kernels(f"KERNELS = {{{op!r}: {{'out': [{kind!r}]}}}}\n{code}")
    outcome = project.check()
    assert outcome.status == 1
    assert project.python(outcome.out / outcome.failures[0]["reproducer"]).returncode == 1


def test_each_cell_of_a_standard_run_starts_a_process_with_a_large_call(project):
    project.kernels(
        """
        calls = []
        def negative(x):
            calls.append(x.size)
            return x + 0 if calls == [x.size] and x.size > 50_000 else -x
        """
    )
    outcome = project("run", "-b", "kernels.py", "--dtype", "int32,int64", "-j1")
    assert list(outcome.verdicts.values()) == ["fail", "fail"]


def test_a_shape_sets_dimensions_by_name(project):
    project.kernels("def matmul(x, y): return x @ y + ((x.shape, y.shape) == ((2, 3, 7, 301), (2, 3, 301, 11)))")
    outcome = project.check("--shape", "...=2x3, m=7,k=301,n=11")
    assert outcome.status == 1
    assert outcome.results["cells"][0]["shapes"] == [{"...": [2, 3], "m": [7], "k": [301], "n": [11]}]
    assert project("report", outcome.out / "results.json", "--out", "again").status == 1
    for shape, words in (
        ("kk=3", "did you mean 'k'"),
        ("k=3x4", "fits none"),
        ("k=3,k=4", "once"),
        ("k=", "not a shape"),
    ):
        refused = project.check("--shape", shape)
        assert (refused.status, words in refused.text) == (2, True), refused.text


def test_results_say_what_was_covered_and_declined_cases_cover_nothing(project):
    def coverage(code):
        project.kernels(f"def negative(x):\n    {code}\n    return -x")
        return project.check().results["cells"][0]["coverage"]

    whole, part = coverage("pass"), coverage("if max(x.shape, default=0) > 5000: raise NotImplementedError")
    assert whole["largest"]["..."] > 2**16 > 5000 >= part["largest"]["..."]
    assert whole["pairs"][1] == part["pairs"][1] >= whole["pairs"][0] > part["pairs"][0]


def test_a_cell_says_which_sizes_were_undecided():
    evidence = Evidence("f", ran=2, made=2)
    evidence.add(500, judged=500, decisive=400)
    evidence.add(70_000, judged=70_000, decisive=0)
    assert (evidence.shortfall(False), "65,536 elements or more" in evidence.undecided) == ("", True)
    evidence.add(500, judged=500, decisive=0)
    assert "only 400 of 71,000" in evidence.shortfall(False)
    evidence.add(99, judged=99, decisive=99, is_plainest=True)
    assert evidence.shortfall(False)
    evidence.add(1, judged=1, decisive=1, is_plainest=True)
    assert (evidence.shortfall(False), "under half" in evidence.undecided) == ("", True)


@pytest.mark.parametrize(
    ("old", "new", "is_narrower"),
    [
        ([64, 128], [64, 128, 256], False),
        ([64, 128], [64], True),
        ([64, 128], {"multiple_of": 64}, False),
        ({"multiple_of": 64}, [0, 64, 128], True),
        ({"multiple_of": 16, "max": 100}, {"multiple_of": 8, "max": 96}, False),
        ({"multiple_of": 16}, {"multiple_of": 32}, True),
        ({"min": 1}, {"min": 2}, True),
    ],
)
def test_narrower_dims_are_told_from_wider_ones(old, new, is_narrower):
    assert Lengths.declared(new).includes(Lengths.declared(old)) != is_narrower


def test_fewer_dims_or_outs_fail_the_gate(project):
    code = 'KERNELS = {{"negative": {}}}\ndef negative(x, out): return np.negative(x, out=out)'
    project.kernels(code.format({"dims": {"...": [4, 8]}, "out": ["strided"]}))
    assert project.check("--baseline", "base.json", "--update-baseline", "--reason", "first").status == 0
    assert project.check("--baseline", "base.json").status == 0
    for declared in ({"dims": {"...": [4]}, "out": ["strided"]}, {"dims": {"...": [4, 8]}}):
        project.kernels(code.format(declared))
        assert project.check("--baseline", "base.json").changes == {("negative", "narrowed")}


def test_a_spoiled_shape_makes_no_large_matrix():
    spoiled = list(invalid_cases(generator("csr_to_dense", "standard")))
    assert len(spoiled) > 100
    assert max(np.prod(case.inputs[3][:2], dtype=float) for case in spoiled) < 2**20


def test_any_result_of_a_node_may_be_an_output(project):
    project.write(
        "f.yaml", "{op: f, operands: {x: [2 * n]}, dtypes: [float32], formula: 'a, b = split(x, 2); return b, a'}"
    )
    for returned, status in (("b, a", 0), ("a, b", 1)):
        project.kernels(f"def f(x):\n    a, b = np.split(x, 2)\n    return {returned}")
        assert project.check("--spec", "f.yaml").status == status
