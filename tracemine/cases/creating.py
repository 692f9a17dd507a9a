"""Naming a new case and writing its file, which never replaces another."""

import os
import re
import tempfile
from collections.abc import Collection
from itertools import count
from pathlib import Path

from tracemine import limits
from tracemine.cases.files import SUFFIXES, case_fields, case_yaml, parse_cases, shown_path
from tracemine.errors import InputError
from tracemine.models.case import Case

DRAFT_SUFFIX = ".yaml.draft"
"""Not a suffix that `run` reads, so an unfinished twin never reaches the gate."""

_SAFE_ID = re.compile(r"[^\W_](?:[\w.-]*\w)?")
_WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\..*)?", re.IGNORECASE)
_LONGEST_ID = 100


def taken_ids(folder: Path, cases: Collection[Case]) -> set[str]:
    """Return the ids and file names in use, in lower case, since many file systems ignore case."""
    stems = [path.stem for path in folder.glob("*") if path.suffix.lower() in SUFFIXES]
    return {name.casefold() for name in (*stems, *(case.id for case in cases))}


def id_fault(case_id: str, taken: Collection[str]) -> str | None:
    """Return why an id cannot be used."""
    if not _SAFE_ID.fullmatch(case_id) or _WINDOWS_DEVICE.fullmatch(case_id) or len(case_id.encode()) > _LONGEST_ID:
        return (
            f"The id is also the file's name, so use up to {_LONGEST_ID} letters, digits, dashes, dots and "
            "underscores, as in refund-double-charge."
        )
    if case_id.casefold() in taken:
        return f"There is already a case called {case_id}, and a case is never overwritten. Choose another id."
    return None


def free_id(words: str, taken: Collection[str]) -> str:
    """Return the words as an id that is safe and not taken."""
    stem = "-".join(re.findall(r"[a-z0-9]+", words.lower())[:6])[:60].strip("-") or "case"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if not id_fault(name, taken))


def checked_yaml(case: Case) -> str:
    """Return the case as YAML that is known to read back as the same case."""
    text = case_yaml(case)
    if len(text.encode()) > limits.CASE_BYTES:
        raise InputError(f"The case would be over {limits.CASE_BYTES // limits.MB} MB. Try an earlier --turn.")
    cases, faults = parse_cases(text, Path("case.yaml"))
    if faults or case_fields(cases[0].case) != case_fields(case):
        cause = faults[0].message if faults else "a value changes on the way"
        raise InputError(f"The case would not read back from YAML ({cause}). Try another --turn.")
    return text


def create_file(path: Path, text: str) -> None:
    """Make the file appear whole or not at all, and only if it does not exist."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
        whole = Path(scratch, "case")
        with whole.open("w", encoding="utf-8", newline="\n") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        try:
            os.link(whole, path)
        except OSError:
            # Either the name is taken, or this file system has no hard links.
            if os.path.lexists(path):
                raise InputError(f"{shown_path(path)} exists, and is never overwritten. Choose another id.") from None
            whole.rename(path)
