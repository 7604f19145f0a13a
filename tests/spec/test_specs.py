import json
import sys

import jsonschema
import pytest
from opconform.reports.catalog import explanation
from opconform.spec.dtypes import BOOL
from opconform.spec.errors import SpecError, UsageError
from opconform.spec.loading.formula_checking import check_formula
from opconform.spec.loading.registry import builtin_specs, load_specs, spec_files
from opconform.spec.loading.yaml_reader import BUILTIN_FOLDER, read_documents
from opconform.spec.schema import json_schema

SOFTPLUS = """\
op: softplus
signature:
  inputs: [x]
  attrs: {beta: {default: 1, values: [0.5]}}
dtypes: [float32, float64]
reference: truth.py:softplus
domain:
  float: x > -80
accuracy: {kind: ulp, ulp: 4}
edges:
  float:
    - {x: [0.00001, log(max)]}
examples:
  - {dtypes: [float32], inputs: [0], expect: 0.6931472}
"""
TRUTH = "import numpy as np\ndef softplus(x, beta): return np.logaddexp(0, x * beta) / beta\n"


@pytest.fixture
def load(project):
    def load(content):
        project.write("ops/truth.py", "raise SystemExit('loading a spec must not import this')")
        (project.folder / "ops/op.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_specs([project.folder / "ops"])

    return load


def test_the_built_in_specs_are_all_there():
    specs = builtin_specs()
    assert (len(specs), sum(not spec.formula for spec in specs.values())) == (219, 110)
    assert [name for name, spec in specs.items() if any(dtype.is_storage for dtype in spec.dtypes)] == ["astype"]


def test_bool_is_taken_only_by_ops_that_move_compare_or_combine_bits():
    taking = {name for name, spec in builtin_specs().items() if BOOL in spec.dtypes and not spec.formula}
    moves = {"identity", "assign", "astype", "where", "take", "gather_nd", "scatter_update", "scatter_nd_update"}
    logic = {f"{family}_{op}" for family in ("logical", "bitwise") for op in ("and", "or", "xor")}
    assert taking == {*moves, *logic, "logical_not", "bitwise_invert", "equal", "not_equal"}


def test_explain_gives_the_shape_of_an_empty_array():
    assert "matmul(empty(2, 0), []) = [0, 0]" in "\n".join(explanation(builtin_specs()["matmul"]))


def test_a_missing_import_names_the_file_the_cause_and_the_interpreter(project):
    project.kernels("import no_such_module")
    outcome = project.check()
    assert outcome.status == 3
    for part in ("kernels.py:2", "No module named 'no_such_module'", sys.executable, "--python"):
        assert part in outcome.text


def test_published_schema_is_current_and_takes_every_spec():
    published = json.loads((BUILTIN_FOLDER.parent / "op.schema.json").read_text())
    assert published == json_schema(), "run `nox -s schema`"
    validator = jsonschema.validators.validator_for(published)(published)
    for file in BUILTIN_FOLDER.glob("*.yaml"):
        for document in read_documents(file):
            validator.validate(document.data)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"op": "x", "acuracy": "exact"}, published)


@pytest.mark.parametrize(
    "content",
    [
        SOFTPLUS.encode("utf-8-sig"),
        SOFTPLUS.encode("utf-16"),
        SOFTPLUS.replace("\n", "\r\n"),
        SOFTPLUS.replace("0.00001", "1e-5").replace("ulp: 4}", "ulp: 4e0}"),
        SOFTPLUS.replace("[float32, float64]", "[fp32, Float64]"),
        f"---\n{SOFTPLUS}...\n",
    ],
)
def test_files_read_as_their_author_meant(load, content):
    def gist(spec):
        edge = spec.edges[spec.dtypes[0]][0]["x"][0](spec.dtypes[0], {})
        return spec.dtypes, spec.accuracy, edge, spec.examples[spec.dtypes[0]][0].line > 0

    assert gist(load(content)["softplus"]) == gist(load(SOFTPLUS)["softplus"])


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("reference:", "dtypes: [int8]\nreference:", 6, "duplicate key 'dtypes', first on line 5"),
        ("accuracy", "acuracy", 9, "did you mean 'accuracy'"),
        ("kind: ulp", "kind: ulps", 9, "did you mean 'ulp'"),
        ("ulp: 4", "ulp: four", 9, "accuracy.ulp: expected `float`"),
        ("ulp: 4", "ulp: .nan", 9, "accuracy.ulp"),
        (", ulp: 4", "", 9, "give the limit"),
        ("float32, float64", "float32, flaot64", 5, "did you mean 'float64'"),
        ("x > -80", "z > 0", 8, "unknown name 'z'"),
        ("x > -80", "x + 1", 8, "must be a condition"),
        ("x > -80", "__import__('os').getcwd()", 8, "formula may not"),
        ("x > -80", "{a: 1}", 8, "domain.float"),
        ("{x: [0.0", "{y: [0.0", 12, "unknown operand 'y'"),
        ("inputs: [0]", "inputs: [[0, 1]]", 14, "has shape ()"),
        ("inputs: [0]", "inputs: [0, 1]", 14, "2 inputs, but softplus takes ['x']"),
        ("inputs: [0]", "inputs: [-100]", 14, "outside the domain"),
        ("truth.py", "absent.py", 6, "does not exist"),
        ("op: softplus", "op: add", 1, "already built in"),
        ("op: softplus", "op: ../x", 1, "letters, digits and underscores"),
        ("op: softplus", "op: softplus\nformat: 2", 2, "newer opconform"),
        ("op: softplus", "op: mine\nlike: mine", 2, "circle"),
        ("  inputs: [x]", "\tinputs: [x]", 3, "tab"),
        ("[x]\n", "!!python/object/apply:os.getcwd []\n", 3, "no tag"),
        ("[x]\n", "[" * 40 + "]" * 40 + "\n", 3, "nested deeper"),
        ("[x]\n", "&a [*a]\n", 3, "no complete anchor"),
    ],
)
def test_a_bad_spec_gets_file_line_and_cause(load, old, new, line, cause):
    with pytest.raises(SpecError) as caught:
        load(SOFTPLUS.replace(old, new, 1))
    assert f"op.yaml:{line}: " in str(caught.value)
    assert cause in str(caught.value)


def test_limits_on_size_and_aliases(load):
    with pytest.raises(SpecError, match="limit of 1,048,576 bytes"):
        load(SOFTPLUS + "#" * 2**20)
    bomb = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))
    with pytest.raises(SpecError, match="aliases expanded"):
        load(bomb)
    with pytest.raises(SpecError, match="not UTF-8"):
        load(b"op: caf\xe9\n")


@pytest.fixture
def softplus(project):
    project.write("ops/softplus.yaml", SOFTPLUS)
    project.write("ops/truth.py", TRUTH)
    return project


@pytest.mark.slow
def test_a_new_primitive_is_listed_explained_and_judged(softplus):
    assert "softplus(x, beta=1)" in softplus("list", "--spec", "ops").text
    assert "Within 4 ULP" in softplus("explain", "softplus", "--spec", "ops").text
    softplus.kernels(
        "def softplus(x, beta): return np.asarray(np.logaddexp(0, x.astype(float) * beta) / beta, x.dtype)"
    )
    assert softplus.check("--spec", "ops").verdicts == {("softplus", "float32"): "pass"}
    softplus.kernels("def softplus(x): return np.log(1 + np.exp(x))")
    outcome = softplus.check("--spec", "ops")
    assert outcome.status == 1
    assert softplus("replay", outcome.out / outcome.failures[0]["saved_case"]).status == 1


@pytest.mark.parametrize(
    ("truth", "cause"),
    [("def softplus(x, beta): return x + 1", "softplus.yaml:14"), ("import no_such_module", "no_such_module")],
)
def test_a_wrong_reference_is_blamed_and_not_the_kernel(softplus, truth, cause):
    softplus.write("ops/truth.py", truth)
    softplus.kernels("def softplus(x): return x + 1")
    outcome = softplus.check("--spec", "ops")
    assert (outcome.status, cause in outcome.text) == (2, True)


def test_a_limit_that_admits_anything_is_inconclusive(softplus):
    softplus.write("ops/softplus.yaml", SOFTPLUS.replace("ulp: 4}", "ulp: 1e9}"))
    softplus.kernels("def softplus(x): return np.logaddexp(np.float32(0), x)")
    outcome = softplus.check("--spec", "ops")
    assert (outcome.status, outcome.verdicts) == (1, {("softplus", "float32"): "inconclusive"})


def test_user_specs_for_a_reduction_a_predicate_and_a_variant(project):
    project.write(
        "ops/more.yml",
        """
        {op: nonzeros, signature: {inputs: [x], attrs: {axis: {default: null}}}, dtypes: [f32], shape: reduce,
         result: {all: [int64]}, reference: "truth.py:nonzeros", accuracy: exact}
        ---
        {op: less, signature: {inputs: [x, y]}, dtypes: [f32], result: {all: [bool]}, reference: "truth.py:less",
         accuracy: exact}
        ---
        {op: loose_divide, like: divide, accuracy: {kind: ulp, ulp: 2}}
        """,
    )
    functions = "nonzeros = lambda x, axis: np.sum(x != 0, axis)\nless = lambda x, y: x < y\n"
    project.kernels(functions, "ops/truth.py")
    project.kernels(functions.replace("x < y", "~(x >= y)") + "loose_divide = np.divide")
    verdicts = project.check("--spec", "ops").verdicts
    assert {op: verdict for (op, _), verdict in verdicts.items()} == {
        "nonzeros": "pass",
        "less": "fail",
        "loose_divide": "pass",
    }


def test_a_glob_with_an_exclamation_mark_leaves_ops_out():
    specs = builtin_specs()
    assert specs.matching(["!conv_*", "conv*", "!conv3d"]) == ["conv1d", "conv2d"]
    assert set(specs) - set(specs.matching(["!conv?d"])) == {"conv1d", "conv2d", "conv3d"}
    with pytest.raises(UsageError, match="unknown op 'cnv1d'"):
        specs.matching(["!cnv1d"])


@pytest.mark.slow
@pytest.mark.parametrize("file", spec_files(BUILTIN_FOLDER), ids=lambda file: file.stem)
def test_the_built_in_formulas_pass_the_checks_that_only_a_users_gets_on_loading(file):
    for document in read_documents(file):
        fields, _ = builtin_specs()._resolve(document.data["op"], ())
        if fields.formula is not None:
            document.is_builtin = False
            assert check_formula(document, fields, builtin_specs(), frozenset()).examples
