"""What a project sees when it first uses opconform."""

import subprocess

import numpy as np
import pytest
from opconform.conformance import check


class Doubler:
    @classmethod
    def apply(cls, x):
        return x * 3


def untracked(folder):
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    return subprocess.run(["git", "status", "--short"], cwd=folder, check=True, capture_output=True, text=True).stdout


def test_git_ignores_the_default_output_folder_and_no_other(project):
    project.kernels("def negative(x): return -x")
    for more in ((), ("--out", "kept")):
        project("run", "-b", "kernels.py", "--dtype", "int8", "--profile", "quick", *more)
    assert (project.folder / "opconform-out/results.json").exists()
    shown = untracked(project.folder)
    assert "kept/" in shown and "opconform-out" not in shown


@pytest.mark.slow
def test_a_class_method_is_named_after_its_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError, match=r"^Doubler does not conform"):
        check(Doubler.apply, lambda x: x * 2, np.ones(4, np.float32), profile="quick")
    assert list(tmp_path.glob("opconform-out/failures/doubler-*.py")) and not untracked(tmp_path)
