"""Finding and ending all that a command has started. The command leads a session, whose id is its own pid."""

import os
import signal
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


def surviving(sessions: Collection[int]) -> set[int]:
    """Return the sessions that still have a process."""
    if sys.platform == "win32":
        return set()
    return {session for session in sessions if _signal(session, 0)} | all_sessions().intersection(sessions)


def all_sessions() -> set[int]:
    return set(_session_of().values())


def end(sessions: Collection[int]) -> None:
    """Kill these sessions, and those that their processes have begun."""
    if sys.platform == "win32":
        for leader in sessions:
            with suppress(OSError):
                os.kill(leader, signal.SIGTERM)
        return
    session_of = _session_of()
    descent, groups = set(), {(session, session) for session in sessions}
    for pid, session in session_of.items():
        with suppress(OSError):
            _, parent, group, *_ = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            descent.add((session_of.get(int(parent)), session))
            groups.add((session, int(group)))
    ours = set(sessions)
    while begun := {child for parent, child in descent if parent in ours} - ours:
        ours |= begun
    for session, group_id in groups:
        if session in ours:
            _signal(group_id, signal.SIGKILL)


def _session_of() -> dict[int, int]:
    """Return each process's session. Without /proc that is nothing, and only a command's own group is reached."""
    found = {}
    with suppress(OSError):
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):  # noqa: PTH208
            with suppress(OSError):
                found[pid] = os.getsid(pid)
    return found


def _signal(group: int, number: int) -> bool:
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True
