"""Finding the Python that the project's own code runs in."""

import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.run import TRIAL_ENVIRONMENT

HOME = "TRACEMINE_PROJECT_HOME"
"""Names the project's own folder while a copy of it, which has no environment, is tested."""


class Interpreter(NamedTuple):
    python: str
    path: list[str]
    """Where the project's modules are looked for first."""
    env: dict[str, str]


def find_interpreter(project: Project, home: Path | None = None) -> Interpreter:
    env = {**os.environ, "LANGFUSE_TRACING_ENVIRONMENT": TRIAL_ENVIRONMENT}
    home = home or Path(env.pop(HOME, project.root))
    if named := project.settings.agent.interpreter:
        place = home / Path(named).expanduser()
        python = _python_in(place) or shutil.which(place) or shutil.which(named)
        if not python:
            raise InputError(f"There is no Python at {named}. Correct interpreter under [agent] in tracemine.toml.")
    else:
        # Conda's base is active in every shell, and so says nothing about this project.
        conda = env.get("CONDA_PREFIX") if env.get("CONDA_DEFAULT_ENV") != "base" else None
        places = filter(None, [home / ".venv", env.get("VIRTUAL_ENV"), conda])
        python = next(filter(None, map(_python_in, map(Path, places))), sys.executable)
    if Path(python).parent.resolve() == Path(sys.executable).parent.resolve() and Path(python).samefile(sys.executable):
        # A test runner or a notebook may have added to the path.
        return Interpreter(sys.executable, [str(project.root), *map(str, sys.path)], env)
    # As if it were activated, for an agent that starts `python server.py`.
    env["PATH"] = os.pathsep.join([str(Path(python).parent), env.get("PATH", os.defpath)])
    return Interpreter(os.fspath(python), [str(project.root)], env)


def _python_in(environment: Path) -> str | None:
    places = (environment / name for name in ("bin/python", "Scripts/python.exe", "python.exe"))
    return next((str(place) for place in places if place.is_file()), None)
