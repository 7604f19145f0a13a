import ast
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from typing import get_args

import pytest
from opconform.conformance.generation.sampling import Distribution
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.schema import Combine
from opconform.spec.shapes import ShapeRule

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "spec": set(),
    "oracle": {"spec"},
    "backends": {"spec"},
    "conformance": {"spec", "oracle", "backends"},
    "reports": {"spec", "conformance"},
    "cli": {"spec", "oracle", "backends", "conformance", "reports"},
}


def nodes(folder):
    return [(file, node) for file in (ROOT / folder).rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]


@pytest.mark.parametrize("folder", MAY_IMPORT)
def test_folders_import_only_what_they_may(folder):
    for file, node in nodes(folder):
        if isinstance(node, ast.ImportFrom) and node.level == len(file.relative_to(ROOT).parts):
            assert node.module.partition(".")[0] in MAY_IMPORT[folder], file
        elif isinstance(node, ast.ImportFrom | ast.Import):
            assert "opconform" not in ast.unparse(node), file


def test_the_parts_of_conformance_import_only_those_before_them():
    order = ["generation", "results", "checking", "shrinking", "large", "running", "sweep"]
    for place, part in enumerate(order):
        for file, node in nodes(f"conformance/{part}"):
            if isinstance(node, ast.ImportFrom) and node.level == len(file.relative_to(ROOT).parts) - 1:
                assert node.module.partition(".")[0] in ["plan", *order[:place]], file


def test_no_op_is_named_in_conformance():
    texts = {node.value for _, node in nodes("conformance") if isinstance(node, ast.Constant)}
    assert texts & set(builtin_specs()) <= {
        *get_args(Distribution),
        *get_args(ShapeRule),
        *get_args(Combine),
        *("all", "any"),  # of a factor's levels
        *("min", "max"),  # of a kernel's "dims"
    }  # names that ops share


def test_no_backend_is_named_in_a_spec():
    assert not any(re.search("numpy|numba", spec.file.read_text(), re.IGNORECASE) for spec in builtin_specs().values())


def test_the_wheel_is_whole_and_runs_from_any_folder(project, tmp_path_factory):
    work = tmp_path_factory.mktemp("wheel")
    shutil.copytree(ROOT, work / "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__"))
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", work, work / "source"]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(work.glob("*.whl"))) as wheel:
        wheel.extractall(work / "site")
        packed = {name for name in wheel.namelist() if ".dist-info" not in name}
    files = (file for folder in MAY_IMPORT for file in (ROOT / folder).rglob("*") if file.is_file())
    assert packed == {f"opconform/{f.relative_to(ROOT).as_posix()}" for f in files if "__pycache__" not in f.parts}

    project.write("backends/__init__.py", "raise SystemExit(9)")
    project.kernels(f"import opconform.spec\nassert {str(work)!r} in opconform.spec.__file__\nfloor = np.floor")
    assert project.check(PYTHONPATH=str(work / "site")).status == 0


def test_the_readme_shows_the_example_being_caught(project):
    shutil.copytree(ROOT / "examples", project.folder / "examples")
    outcome = project("run", "-b", "examples/kernels.py", "--dtype", "float32")
    shown = re.search(r"\$ opconform run -b examples/kernels.py.*\n((?:.*\n)+?)```", (ROOT / "README.md").read_text())[
        1
    ]
    assert outcome.status == 1
    # Which large number is found first depends on NumPy's random streams, so digits are not compared.
    assert re.sub(r"[\d,.]+|-[0-9a-f]{10}", "", outcome.text) == re.sub(r"[\d,.]+|-[0-9a-f]{10}", "", shown)


def test_files_from_format_1_still_open(project):
    shutil.copytree(ROOT / "tests/format1", project.folder, dirs_exist_ok=True)
    assert project("report", "results.json", "--against", "baseline.json").status == 1
    assert project("replay", "case.json", "-b", "kernels.py").status == 1
    assert project.check("--baseline", "baseline.json", "--spec", "ops").verdicts["floor", "float32"] == "known"
    assert "wrong value" in project("replay", "formula_case.json").text
