"""What of the working tree an agent would still run, though it is started in a copy of a commit."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from tracemine.config import Project

_PATH = re.compile(r"""(?:^|(?<=['"]))(?:/|[A-Za-z]:\\).*?(?=$|['"][,)}\]])""", re.MULTILINE)


def reach(project: Project, top: Path, lent: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each such file or folder, with the way in which it is reached."""
    agent = project.settings.agent
    if agent.url:
        yield top, "the agent is a server, which does not run a copy's code"
        return
    words = [*(agent.command or ())]
    program = words and shutil.which(words[0] if Path(words[0]).name == words[0] else project.root / words[0])
    for word in [*words, program or ""]:
        # A script may import whatever lies beside it.
        if (path := Path(word)).is_absolute() and (path := path.resolve()).is_relative_to(top):
            yield path.parent if path.is_file() else path, "the agent's command names the working tree"
    for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        if Path(entry).is_absolute():
            yield Path(entry).resolve(), "PYTHONPATH names the working tree"
    for packages in _site_packages(program) if program else map(Path, sys.path):
        yield from ((path, "an editable install imports from the working tree") for path in _editable(packages))
    for modules in (path for path in lent if path.name == "node_modules" and words):
        for package in (*modules.glob("*"), *modules.glob("@*/*")):
            if package.is_symlink():
                yield package.resolve(), "node_modules links to the working tree"


def _site_packages(program: str) -> Iterator[Path]:
    """Yield those of each Python that the program may be, or may start."""
    programs = (program, shutil.which("python3"), shutil.which("python"))
    homes = [Path(found).parent.parent for found in programs if found]
    for home in {*homes, Path(os.environ.get("VIRTUAL_ENV", homes[0])), Path.home() / ".local"}:
        yield from home.glob("lib/python*/site-packages")


def _editable(packages: Path) -> Iterator[Path]:
    """Yield the folders and modules that the path files and import finders in a folder of packages name."""
    for pointer in (*packages.glob("*.pth"), *packages.glob("*editable*.py")):
        for name in _PATH.findall(pointer.read_text(encoding="utf-8", errors="replace")):
            yield from (Path(name).resolve(), Path(f"{name}.py").resolve())
