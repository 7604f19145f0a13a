"""`opconform scoreboard`."""

import sys

from opconform.backends.loading import is_builtin
from opconform.cli.scoreboard import FRAMEWORKS, SAMPLE
from opconform.spec.loading.registry import builtin_specs


def test_it_names_real_backends_and_ops():
    assert all(map(is_builtin, FRAMEWORKS)) and set(SAMPLE) <= set(builtin_specs())


def test_it_reports_what_it_found_and_names_the_rest(project):
    project.write("site/jax.py", "raise ModuleNotFoundError(name='jax')")
    project.write("site/torch.py", "raise OSError('libtorch.so is cut short')")
    python = project.write(
        "python", f'#!/bin/sh\nPYTHONPATH="{project.folder}/site:$PYTHONPATH" exec "{sys.executable}" "$@"'
    )
    python.chmod(0o755)
    project.kernels("def negative(x): return 0 - x")
    asked = "--only", "torch,jax,array-api:numpy", "--op", "negative", "-b", "kernels.py", "--fail-on", "serious"
    outcome = project("scoreboard", *asked, "--python", python, "-j1")
    cells = [(x["backend"], x["dtype"], x["verdict"]) for x in outcome.results["cells"]]
    assert (outcome.status, cells) == (0, [("array-api:numpy", "float32", "pass"), ("kernels.py", "float32", "fail")])
    for words in ("Found: array-api:numpy 2.", "Not installed: jax.", "cannot run: torch", "cut short", "--dtype all"):
        assert words in outcome.text


def test_a_misspelt_name_is_refused(project):
    for option, name, meant in (("--only", "troch", "torch"), ("--op", "sofmax", "softmax")):
        outcome = project("scoreboard", option, name)
        assert (outcome.status, meant in outcome.text) == (2, True)
