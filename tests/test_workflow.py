"""The example workflow."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from history_samples import broken, save, shard
from report_samples import cell

TEXT = (Path(__file__).parents[1] / "examples/github-workflow.yml").read_text()
WORKFLOW = yaml.safe_load(TEXT)


def test_it_needs_nothing_that_a_pull_request_from_a_fork_lacks():
    assert not re.search(r"\$\{\{[^}]*\b(vars|secrets)\b", TEXT)
    assert WORKFLOW["env"]["OPCONFORM_URL"].startswith("git+https://")
    writers = [job for job in WORKFLOW["jobs"].values() if "write" in job.get("permissions", {}).values()]
    assert ["github.event_name == 'push'" in job["if"] for job in writers] == [True]


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("git"), reason="runs the steps as a Linux runner does")
def test_its_scripts_keep_the_history_and_publish_only_the_reports(project):
    command = project.write("bin/opconform", f'#!/bin/sh\nexec "{sys.executable}" -m opconform.cli "$@"\n')
    command.chmod(0o755)
    environment = os.environ | WORKFLOW["env"] | {"GITHUB_SHA": "abcdef0123", "GITHUB_RUN_ATTEMPT": "1"}
    environment |= {"PATH": f"{command.parent}:{os.environ['PATH']}", "GIT_CONFIG_GLOBAL": os.devnull}

    def bash(script, folder="."):
        words = ["bash", "-ec", script]
        return subprocess.run(words, cwd=project.folder / folder, env=environment, capture_output=True, text=True)

    project.write("origin/package.json", "{}")
    bash("git init -b main && git add . && git -c user.name=a -c user.email=a@invalid commit -m a", "origin")
    for day, (first, status) in enumerate([(broken(), 1), (cell(), 0)], 1):
        temporary = project.folder / f"temporary{day}"
        environment |= {"RUNNER_TEMP": str(temporary), "GITHUB_RUN_NUMBER": str(day)}
        shards = shard(day, 1, first), shard(day, 2, cell(op="sum"))
        save(temporary / "shards", {f"shard-{at}/results.json": made for at, made in enumerate(shards, 1)})
        for job in ("report", "publish"):
            bash(f"git clone origin {job}{day}")
            for step in WORKFLOW["jobs"][job]["steps"]:
                if "run" in step and "name" in step:
                    done = bash(step["run"], f"{job}{day}")
                    assert done.returncode == (status if step["name"] == "Report" else 0), done.stderr

    published = sorted(file.name for file in (temporary / "public").rglob("*") if file.is_file())
    assert published == ["2.1-abcdef0.json", "index.html", "junit.xml", "summary.md"]
    assert "fixed in <b>run 2" in (temporary / "public/site/index.html").read_text()
    kept = bash("git ls-tree --name-only $HISTORY_BRANCH", "origin").stdout.split()
    assert kept == ["1.1-abcdef0.json", "2.1-abcdef0.json"]
