"""The Triton example, run as its reader would run it."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "test_triton_rms_norm.py"


@pytest.mark.frameworks
@pytest.mark.skipif(sys.platform != "linux", reason="Triton is released for Linux only")
def test_the_example_passes_forward_and_backward(tmp_path):
    command = [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider", EXAMPLE]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "gradients are checked for x, weight" in done.stdout
    assert "x_1 is up to 16384: the kernel declines other lengths" in done.stdout
