"""How a proxy finds its run. MCP clients pass a server almost no environment, so nothing can be handed down.

A run listens on a Unix socket under several keys: its process, its agent's port and its project's folder. A proxy works
out the same keys from the processes above it.
"""

import os
import stat
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from tracemine.replay import SWITCH

RUN, PROXY = ".run", ".proxy"


class Lineage(NamedTuple):
    keys: list[str]
    """The surest first."""
    nearby: list[str]
    """The folders that it works in. A run there may be using it, through a queue or a reverse proxy, or may not."""
    is_switched: bool
    """It, or a process above it, was started for replay."""
    traceparent: str | None
    """Names the trial, if a command was started for just one."""


def meeting_place() -> Path:
    """Return a folder that is this user's alone, or raise OSError. TMPDIR is among what clients do not pass on."""
    if sys.platform == "win32":
        raise OSError(0, "Windows has no Unix sockets")
    folder = Path(f"/tmp/tracemine-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    facts = folder.lstat()
    if not stat.S_ISDIR(facts.st_mode) or facts.st_uid != os.getuid() or facts.st_mode & 0o077:
        raise OSError(0, f"{folder} is not private to you")
    return folder


def process_key(pid: int) -> str:
    return f"pid-{pid}"


def port_key(port: int) -> str:
    return f"port-{port}"


def folder_key(folder: Path) -> str:
    return f"dir-{sha256(os.fsencode(folder.resolve())).hexdigest()[:16]}"


def lineage(pid: int) -> Lineage:
    import psutil

    process = psutil.Process(pid)
    family = [process, *process.parents()]
    ports, environments = [], []
    folders: list[str] = []
    nearby: list[str] = []
    for member in family:
        # Another user's process, or one that has just ended, shows nothing.
        with suppress(psutil.Error, OSError):
            environments.append(member.environ())
            ports += [one.laddr.port for one in member.net_connections("tcp") if one.laddr and not one.raddr]
            folder, is_sure = Path(member.cwd()), environments[-1].get(SWITCH) == "1"
            (folders if is_sure else nearby).extend(map(folder_key, [folder, *folder.parents]))
    keys = [*(process_key(member.pid) for member in family), *map(port_key, ports), *folders]
    traceparent = next((found["TRACEPARENT"] for found in environments if "TRACEPARENT" in found), None)
    return Lineage(keys, nearby, any(found.get(SWITCH) == "1" for found in environments), traceparent)
