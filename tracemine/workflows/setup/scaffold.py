"""Setting a project up. Nothing that exists is ever overwritten."""

import json
import re
import shlex
import sys
from pathlib import Path
from string import Template
from typing import NamedTuple

from tracemine.config import CONFIG_FILE
from tracemine.errors import InputError
from tracemine.git import git

_TEMPLATES = Path(__file__).with_name("templates")


class Step(NamedTuple):
    path: Path
    written: bool
    advice: str = ""


def set_up(root: Path, *, hook: bool, systemd: bool, github: bool) -> list[Step]:
    """Write the settings, golden/, and the automation that is asked for."""
    top = git(root, "rev-parse", "--show-toplevel")
    if (hook or github) and not top:
        raise InputError(f"{root} is not in a git repository. Run `git init` first.")
    folder = root.resolve().relative_to(Path(top.strip()).resolve()).as_posix() if top else "."
    steps = [
        _create(root / CONFIG_FILE, _filled(CONFIG_FILE)),
        _create(root / "golden" / ".gitkeep", ""),
        _ignore_keys(root),
    ]
    if hook:
        steps.append(_hook(root, folder))
    if systemd:
        steps += _systemd(root)
    if github and top:
        workflow = Path(top.strip(), ".github", "workflows", "tracemine.yml")
        advice = "Edit its install step, and add the keys to the repository's secrets."
        steps.append(_create(workflow, _filled("github.yml", folder=json.dumps(folder)), advice))
    return steps


def _ignore_keys(root: Path) -> Step:
    path = root / ".gitignore"
    rules = path.read_bytes() if path.exists() else b""
    if b".env" in rules.splitlines() or git(root, "check-ignore", ".env"):
        return Step(path, written=False)
    with path.open("ab") as file:
        file.write(b"\n.env\n" if rules and not rules.endswith(b"\n") else b".env\n")
    return Step(path, written=True, advice="It keeps .env, where your keys may go, out of git.")


def _hook(root: Path, folder: str) -> Step:
    path = root / (git(root, "rev-parse", "--git-path", "hooks/pre-push") or "").strip()
    script = _filled("pre-push", folder=shlex.quote(f"./{folder}"), python=shlex.quote(sys.executable))
    if not (step := _create(path, script)).written:
        return step._replace(advice=f"If it lacks this line, add it:  {script.splitlines()[-1]}")
    path.chmod(0o755)
    return step


def _systemd(root: Path) -> list[Step]:
    name = f"tracemine-{re.sub(r'[^A-Za-z0-9_]+', '-', root.name)}"
    service, timer = (root / "systemd" / f"{name}.{kind}" for kind in ("service", "timer"))
    # In a unit file % starts a specifier, and in its commands $ starts a variable.
    python = json.dumps(sys.executable, ensure_ascii=False).replace("%", "%%").replace("$", "$$")
    paths = [shlex.quote(str(path)) for path in (service, timer)]
    advice = f"Start it:  systemctl --user link {paths[0]} && systemctl --user enable --now {paths[1]}"
    return [
        _create(service, _filled("nightly.service", folder=str(root).replace("%", "%%"), python=python)),
        _create(timer, _filled("nightly.timer"), advice),
    ]


def _filled(template: str, **values: str) -> str:
    return Template((_TEMPLATES / template).read_text(encoding="utf-8")).safe_substitute(values)


def _create(path: Path, text: str, advice: str = "") -> Step:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
    except FileExistsError:
        return Step(path, written=False)
    return Step(path, written=True, advice=advice)
