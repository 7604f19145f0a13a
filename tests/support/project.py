"""A user's folder, and the commands that are run in it."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
from launcher import forked

COMMAND = [sys.executable, "-m", "opconform.cli"]
QUICK = ("--profile", "quick", "--dtype", "float32")
# A shell's background job inherits an ignored SIGINT, which a terminal's foreground job does not.
AS_FOREGROUND_JOB = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), "start_new_session": True}


@dataclass
class Outcome:
    status: int
    text: str
    out: Path

    @property
    def results(self):
        return json.loads((self.out / "results.json").read_text(), parse_constant=pytest.fail)

    @property
    def verdicts(self):
        return {(cell["op"], cell["dtype"]): cell["verdict"] for cell in self.results["cells"]}

    @property
    def failures(self):
        return [failure for cell in self.results["cells"] for failure in cell["failures"]]

    @property
    def changes(self):
        return {(change["op"], change["kind"]) for change in self.results["changes"]}


@dataclass
class Project:
    """A user's folder."""

    folder: Path

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def kernels(self, text, name="kernels.py"):
        return self.write(name, "import numpy as np\n" + textwrap.dedent(text))

    def __call__(self, *arguments, **environment):
        words = [str(argument) for argument in arguments]
        if environment or sys.platform == "win32":  # Python reads some variables only as it starts.
            done = self.python(*COMMAND[1:], *words, **environment)
        else:
            done = forked(words, self.folder)
        text = done.stdout + done.stderr
        assert "Traceback" not in text, text
        out = words[words.index("--out") + 1] if "--out" in words else "opconform-out"
        return Outcome(done.returncode, text, self.folder / out)

    def check(self, *arguments, **environment):
        """A quick float32 run of kernels.py."""
        return self("run", "-b", "kernels.py", *QUICK, *arguments, **environment)

    def limited(self, resource, limit, *arguments, **environment):
        """A quick float32 run of kernels.py, under a limit such as `ulimit` sets."""
        code = f"import os, resource, sys; resource.setrlimit(resource.RLIMIT_{resource}, ({limit}, -1))"
        words = *COMMAND, "run", "-b", "kernels.py", *QUICK, *arguments
        return self.python("-c", f"{code}; os.execv(sys.argv[1], sys.argv[1:])", *words, **environment)

    def python(self, *arguments, **environment):
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            encoding="utf-8",
            timeout=900,
        )
