"""The example workflow."""

import re
from pathlib import Path

import yaml


def test_it_needs_nothing_that_a_pull_request_from_a_fork_lacks():
    text = (Path(__file__).parents[1] / "examples/github-workflow.yml").read_text()
    assert not re.search(r"\$\{\{[^}]*\b(vars|secrets)\b", text)
    assert yaml.safe_load(text)["env"]["OPCONFORM_URL"].startswith("git+https://")
