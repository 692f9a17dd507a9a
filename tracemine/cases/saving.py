"""Changing the files in golden/ without losing what people wrote in them."""

import json
import os
import shutil
from pathlib import Path

from tracemine.cases.files import CaseFile, case_fields, case_yaml, is_json, is_jsonl, parse_cases
from tracemine.cases.yaml_text import dump_yaml, key_lines
from tracemine.models.case import Case
from tracemine.text import read_text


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
            lines[span] = changed.pop(key).splitlines()
    edited = "\n".join(lines) + "\n" + "".join(changed.values())
    # A file that is not laid out a key a line, as in flow style, cannot be edited by lines.
    is_faithful = [case_fields(entry.case) for entry in parse_cases(edited, stored.path)[0]] == [new]
    replace_file(stored.path, edited if is_faithful else case_yaml(case))
