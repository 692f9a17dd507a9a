"""Writing golden/: a new case never replaces another, and a change never loses what people wrote."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Collection
from itertools import count
from pathlib import Path

from tracemine import limits
from tracemine.cases.case import Case
from tracemine.cases.files import SUFFIXES, CaseFile, case_fields, case_yaml, is_json, is_jsonl, parse_cases, shown_path
from tracemine.cases.holding import hold, release
from tracemine.cases.yaml_text import dump_yaml, key_lines
from tracemine.errors import InputError
from tracemine.text import read_text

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


def create_file(path: Path, text: str, *, held: bool = False) -> None:
    """Make the file appear whole or not at all, and only if it does not exist. Git passes over one that is `held`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.path.lexists(path):
        (hold if held else release)(path)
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


def replace_file(path: Path, text: str) -> None:
    """Write a file so that a crash or a full disk leaves either the old text or the new."""
    if path.exists() and not path.is_file():  # Such as /dev/stdout, which must not be replaced.
        path.write_text(text, encoding="utf-8", newline="\n")
        return
    path = path.resolve()  # A link stays a link.
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_text(text, encoding="utf-8", newline="\n")
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def update_case(stored: CaseFile, case: Case) -> None:
    """Rewrite the keys that differ, keeping the file's comments and its other lines as they are."""
    if case.review:
        hold(stored.path)
    text = read_text(stored.path)
    lines, old, new = text.removesuffix("\n").split("\n"), case_fields(stored.case), case_fields(case)
    if is_jsonl(stored.path):
        lines[stored.line - 1] = json.dumps(new, ensure_ascii=False)
        replace_file(stored.path, "\n".join(lines) + "\n")
        return
    if is_json(stored.path):
        replace_file(stored.path, json.dumps(new, ensure_ascii=False, indent=2) + "\n")
        return
    # A loaded case may know names from the other cases, which its own text lacks.
    old = next((case_fields(entry.case) for entry in parse_cases(text, stored.path)[0]), old)
    changed = {
        key: dump_yaml({key: new[key]}) if key in new else "" for key in old | new if old.get(key) != new.get(key)
    }
    for key, span in reversed(key_lines(text).items()):
        if key in changed:
            rewritten = changed.pop(key).splitlines()
            lines[span] = (key == "tools" and _grown(lines[span], old.get(key), new.get(key))) or rewritten
    edited = "\n".join(lines) + "\n" + "".join(changed.values())
    # A file that is not laid out a key a line, as in flow style, cannot be edited by lines.
    is_faithful = [case_fields(entry.case) for entry in parse_cases(edited, stored.path)[0]] == [new]
    replace_file(stored.path, edited if is_faithful else case_yaml(case))


def _grown(lines: list[str], old: object, new: object) -> list[str] | None:
    """Return a list's lines with its new items after them, if it only grew. Its comments and anchors then stay."""
    first = next(filter(None, (re.match(r"( *)-(?: |$)", line) for line in lines)), None)
    if not (first and isinstance(old, list) and isinstance(new, list) and old and new[: len(old)] == old):
        return None
    return [*lines, *(line and first[1] + line for line in dump_yaml(new[len(old) :]).splitlines())]
