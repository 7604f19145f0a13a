import os

import hypothesis
import pytest
from project import Project

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
hypothesis.settings.load_profile("seeded")
# The suite's own deliberate failures must not reach a real job summary.
os.environ.pop("GITHUB_STEP_SUMMARY", None)
# Hundreds of short processes start, and each would compile every module again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
