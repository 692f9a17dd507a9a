"""Every test gets an empty project folder, and can reach no service but those it starts on loopback."""

import os
import re

import pytest
from hypothesis import HealthCheck, settings

from tracemine import redact

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

CLOSED_PORT = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def project(request, tmp_path, monkeypatch):
    """The current directory."""
    if not request.node.get_closest_marker("live"):
        for name in list(os.environ):
            if name.startswith(
                ("LANGFUSE_", "LF_", "ANTHROPIC_", "OPENAI_", "AGENT_", "TRACEMINE_", "GIT_", "VIRTUAL_ENV", "CONDA_")
            ):
                monkeypatch.delenv(name)
            if re.fullmatch(r"CI|(CI|GITHUB|BUILD|BUILDKITE|CIRCLE|BITBUCKET|SYSTEM)_.*|BRANCH_NAME|CHANGE_ID", name):
                monkeypatch.delenv(name)
        for name in ("LANGFUSE_BASE_URL", "ANTHROPIC_BASE_URL"):
            monkeypatch.setenv(name, CLOSED_PORT)
        monkeypatch.setenv("HOME", str(tmp_path / "home"))
        monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    monkeypatch.setenv("COLUMNS", "120")
    redact._RANDOM.seed(1)
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder
