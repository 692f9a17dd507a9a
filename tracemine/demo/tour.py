"""The demo's project folder, and the commands that walk through it."""

import json
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import NamedTuple

from tracemine.config import CONFIG_FILE
from tracemine.demo.traffic import samples
from tracemine.errors import Exit, InputError

_SETTINGS = """\
# This is sample data, so keys in the environment are ignored and nothing leaves this machine.
offline = true

[agent]
python = "agent:{version}"
tools = "replay"

[push]
trials = "none"
comments = false
"""
_CASES = {
    "refuses a refund": ("refund-double-charge", "--must-call", "create_refund", "--must-not-include", "cannot help"),
    "claims a failed cancellation": (
        "cancel-too-late",
        "--must-include",
        "shipped",
        "--must-not-include",
        "has been cancelled",
    ),
    "never saves the address": ("address-with-apartment", "--must-call", "update_address"),
    "polls the carrier in a loop": ("track-once", "--must-call", "{name: track_shipment, times: 1}"),
    "gives no answer": ("question-without-article", "--must-include", "colleague"),
}


class Step(NamedTuple):
    caption: str
    command: tuple[str, ...]
    exit_code: Exit = Exit.OK
    shown: bool = True
    """Whether its output is worth reading."""


def new_folder(asked: Path | None) -> Path:
    """Make an empty folder, never reusing one that holds anything."""
    names = (Path("tracemine-demo" if n == 1 else f"tracemine-demo-{n}") for n in count(1))
    folder = asked or next(name for name in names if not name.exists())
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def steps(folder: Path, *, interactive: bool) -> Iterator[Step]:
    """Fill the folder, and yield each command once the folder is ready for it."""
    traffic = samples(datetime.now(UTC))
    rows = "".join(f"{json.dumps(row)}\n" for sample in traffic for row in sample.rows)
    (folder / "traffic.jsonl").write_text(rows, encoding="utf-8")
    shutil.copyfile(Path(__file__).with_name("agent.py"), folder / "agent.py")
    _deploy(folder, "broken")

    yield Step(
        "A week of a shop's support traffic. Yours would come from `tracemine pull`.", ("import", "traffic.jsonl")
    )
    if interactive:
        yield Step("The suspicious traces come first. Look around, then press q to go on.", ("triage",))
    yield Step("Each kind of bug is one group, so you read it once.", ("traces", "--group"))
    for number, (bug, (case_id, *checks)) in enumerate(_CASES.items()):
        trace = next(sample.trace_id[:8] for sample in traffic if sample.bug == bug)
        caption = ["A bad trace becomes a case: redacted, and proved to catch the bug.", "Likewise the other four."]
        # The visitor may have taken this id in triage.
        if not (folder / "golden" / f"{case_id}.yaml").exists():
            command = ("promote", trace, "--id", case_id, *checks, "--yes")
            yield Step(caption[number] if number < len(caption) else "", command, shown=not number)
    files = [f"golden/{case_id}.yaml" for case_id, *_ in _CASES.values()]
    yield Step(
        "The agent fails them all, on recorded tool results: no real refund is made.", ("run", *files), Exit.FAILED
    )
    _deploy(folder, "fixed")
    yield Step("With the fixed agent in tracemine.toml, they pass.", ("run", *files))
    yield Step("From now on, a relapse blocks the release.", ("accept",))
    yield Step("Every run is kept in SQLite.", ("history",))
    yield Step("With keys, these scores would now be on the source traces in Langfuse.", ("push", "--dry-run"))


def _deploy(folder: Path, version: str) -> None:
    (folder / CONFIG_FILE).write_text(_SETTINGS.format(version=version), encoding="utf-8")
