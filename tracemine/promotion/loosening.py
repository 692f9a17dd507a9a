"""Every way in which the gate has been loosened since a commit: in the cases, the settings or the baseline."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from tracemine.cases.baseline import BASELINE_FILE, Accepted, Baseline, read_baseline
from tracemine.cases.case import Case, tag_key
from tracemine.cases.files import SUFFIXES, CaseFile, Problem, holds_cases, is_json, is_jsonl, parse_cases, read_cases
from tracemine.cases.spelling import Known, case_faults
from tracemine.cases.weakening import doubts, weakenings
from tracemine.cases.yaml_text import parse_yaml
from tracemine.checks.trajectory import DEFAULT_MAX_TOOL_CALLS
from tracemine.config import CONFIG_FILE, GateSettings, Project, Settings
from tracemine.errors import InputError
from tracemine.git import git, listed, texts_at
from tracemine.results.gate import exempt_tags, is_default
from tracemine.text import read_text

_IN_PART = "was malformed at that commit, so not all of it was compared; read the diff"
_ID = re.compile(r"""(?:^|[{,] *)["']?id["']? *: *["']?([^"'\n,}#]+)""", re.MULTILINE)


class Change(NamedTuple):
    is_loss: bool
    """False where only a reviewer can tell."""
    problem: Problem


class Earlier:
    """A commit, seen from the project's folder."""

    def __init__(self, root: Path, ref: str) -> None:
        self.root, self.ref = root, ref
        self._commit = (git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}") or "").strip()
        if not self._commit:
            raise InputError(f"git knows no commit called {ref} here. Check the name; in CI, fetch that branch first.")

    def text(self, path: Path) -> str | None:
        return self.texts([path]).get(path)

    def texts(self, paths: list[Path]) -> dict[Path, str]:
        names = {path.relative_to(self.root).as_posix(): path for path in paths if path.is_relative_to(self.root)}
        return {names[name]: text for name, text in texts_at(self.root, self._commit, list(names)).items()}

    def files(self, folder: Path) -> list[Path]:
        """Return the files under the folder that the commit has, but for hidden ones."""
        printed = git(folder.parent, "ls-tree", "-r", "-z", "--name-only", self._commit, "--", folder.name)
        if printed is None:
            raise InputError(f"git could not read {self.ref}. Fetch it in full and try again.")
        return [folder.parent / name for name in printed.split("\0") if name and "/." not in name]

    def ignored(self, path: Path) -> set[Path]:
        """Return the files at or under the path that git ignores today, and that no other machine will have."""
        names = listed(self.root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--", str(path))
        return {self.root / name for name in names}


def case_changes(then: Earlier, folder: Path, exempt_tags: set[str]) -> Iterator[Change]:
    """Yield each case that was removed, renamed or weakened since the commit, or that a reviewer should look at."""
    current, faults = read_cases([folder]) if folder.exists() else ([], [])
    ignored, unreadable = then.ignored(folder), {fault.path for fault in faults}
    current = [entry for entry in current if entry.path not in ignored]
    texts = then.texts([path for path in then.files(folder) if path.suffix.lower() in SUFFIXES or is_json(path)])
    committed = {path: text for path, text in texts.items() if holds_cases(path, text)}
    if not committed:
        yield Change(False, Problem(folder, 1, f"{then.ref} has no cases here, so none was compared"))
    changed = {path: text for path, text in committed.items() if path in ignored or text != _text_now(path)}
    now, before = {entry.case.id: entry for entry in current}, []
    for path, text in changed.items():
        entries, refused = parse_cases(text, path)
        before += entries
        lines = text.split("\n") if is_jsonl(path) else None
        for line in dict.fromkeys(fault.line if lines else 1 for fault in refused):
            written = lines[line - 1] if lines else text
            if salvaged := _salvage(written, path):
                before.append(CaseFile(salvaged, path, line))
            name = salvaged.id if salvaged else next((found.strip() for found in _ID.findall(written)), None)
            if salvaged or name in now or (not name and path.exists()):
                yield Change(False, Problem(path, line, f"{name or 'a case'} {_IN_PART}"))
            elif path not in unreadable:
                yield Change(True, Problem(path, line, f"{name or 'a case'} was removed"))
    old_ids = {entry.case.id for entry in before}
    newcomers = {
        mark: entry
        for entry in reversed(current)
        if entry.case.id not in old_ids and (entry.path in changed or entry.path not in committed)
        for mark in _marks(entry.case)
    }
    known = Known.of([entry.case for entry in (*before, *current)])
    for old in before:
        name = old.case.id
        if new := now.get(name) or newcomers.get(_marks(old.case)[0]):
            for is_loss, how in _edits(old.case, new.case, known, exempt_tags):
                yield Change(is_loss, Problem(new.path, new.line, f"{name} {how}"))
        elif old.path in ignored:
            yield Change(True, Problem(old.path, old.line, f"{name} is now in a file that git ignores"))
        elif old.path not in unreadable:
            yield Change(True, Problem(old.path, old.line, f"{name} was removed"))


def _text_now(path: Path) -> str | None:
    with suppress(InputError):
        return read_text(path)
    return None


def _salvage(text: str, path: Path) -> Case | None:
    """Return a case that today's reader refuses, without the keys that it is refused for."""
    with suppress(ValueError, TypeError, RecursionError):
        fields = {"max_tool_calls": DEFAULT_MAX_TOOL_CALLS, **(json.loads if is_json(path) else parse_yaml)(text)}
        try:
            return Case.model_validate(fields)
        except ValidationError as error:
            faulty = {detail["loc"][0] for detail in error.errors() if detail["loc"]}
            return Case.model_validate({key: value for key, value in fields.items() if key not in faulty})
    return None


def _marks(case: Case) -> list[str]:
    """Return what tells a case under another id, the surest first."""
    return [*([case.source.model_dump_json()] if case.source else []), repr(case.asks)]


def _edits(old: Case, new: Case, known: Known, exempt_tags: set[str]) -> Iterator[tuple[bool, str]]:
    # To correct a mistyped key, which never did what it said, is not to weaken it.
    mistyped = {str(location[0]) for location, _ in case_faults(old, known) if location}
    if corrected := {key: getattr(new, key) for key in mistyped if getattr(old, key) != getattr(new, key)}:
        yield False, _IN_PART
        old = old.model_copy(update={key: value for key, value in corrected.items() if value})
    if new.id != old.id:
        yield True, f"was renamed {new.id}, which cuts it off from its history"
    yield from ((True, f"was weakened: {how}") for how in weakenings(old, new, exempt_tags))
    yield from ((False, doubt) for doubt in doubts(old, new))
    was, now = ({name for part in case.parts for name in part.known_names} for case in (old, new))
    for name in sorted(now - was):
        if name not in known.tools and name not in known.agents:
            yield False, f"gained {name} under known_names; make sure that it is real, or its check can never fire"


Found = tuple[bool, str]
"""Whether it is certainly looser, and what it is."""

# Each is compared by a rule of its own below, or has no bearing on a verdict. A change to any other is for a reviewer.
_SETTLED = {
    *("offline", "pull", "push", "redact", "gate.min_pass_rate", "gate.tags", "gate.max_regressions"),
    *("agent.tools", "agent.concurrency", "agent.model", "agent.replay_host", "agent.replay_port", "agent.replay_url"),
    *("judge.concurrency", "judge.timeout", "judge.prices"),
}


def loosenings(project: Project, ref: str) -> Iterator[Change]:
    then, path = Earlier(project.root, ref), project.root / CONFIG_FILE
    # The file is read afresh, since the environment has a say in the project's settings.
    text = read_text(path) if path.is_file() and not then.ignored(path) else ""
    old, new = _settings(then.text(path) or ""), _settings(text) or project.settings
    yield from case_changes(then, project.golden, exempt_tags(new.gate))
    try:
        failing = _accepted_failures(project.golden)
    except InputError:
        failing = {}
        yield Change(True, Problem(project.golden / BASELINE_FILE, 1, "is not a baseline; restore it from git"))
    unread = [(False, f"the settings at {ref} cannot be read, so they were not compared; read the diff")]
    for is_loss, message in _of_settings(old, new, bool(failing)) if old else unread:
        yield Change(is_loss, Problem(path, 1, message))
    prompt = project.root / (new.judge.prompt or "")
    if prompt.is_file() and then.text(prompt) not in (None, read_text(prompt)):
        yield Change(False, Problem(prompt, 1, "the judge's prompt changed; make sure that it is as strict"))
    path = project.golden / BASELINE_FILE
    for is_loss, message in _of_baseline(then.text(path) or "", failing, new.gate):
        yield Change(is_loss, Problem(path, 1, message))


def _settings(text: str) -> Settings | None:
    with suppress(ValueError, RecursionError):
        return Settings.model_validate(tomllib.loads(text))
    return None


def _of_settings(old: Settings, new: Settings, has_failures: bool) -> Iterator[Found]:
    yield from ((True, f"[gate] {how}") for how in _of_gate(old.gate, new.gate, has_failures))
    if new.agent.tools == "live" and old.agent.tools != "live":
        yield True, "[agent] tools became live, so cases no longer get their recorded results"
    for key in ("keys", "patterns"):
        if set(getattr(old.redact, key)) - set(getattr(new.redact, key)):
            yield True, f"[redact] {key} lost an entry"
    if set(new.redact.allow) - set(old.redact.allow):
        yield False, "[redact] allow gained a value; make sure that it is nobody's"
    before, after = (settings.model_dump(exclude=_SETTLED) for settings in (old, new))
    for table, was in before.items():
        is_hook = table in ("checks", "environment")
        for key in was | after[table]:
            value, now = was.get(key), after[table].get(key)
            if value == now or f"{table}.{key}" in _SETTLED or (is_hook and not value):
                continue
            if is_hook and not now:
                yield True, f"[{table}] {key} was removed"
            else:
                yield False, f"[{table}] {key} changed; make sure that the cases are still put to the same test"


def _of_gate(old: GateSettings, new: GateSettings, has_failures: bool) -> Iterator[str]:
    was, now = _least_rate(old), _least_rate(new)
    if now < was and (old.min_pass_rate is not None or new.min_pass_rate is not None):
        yield f"min_pass_rate fell from {was:g} to {now:g}" if now else "min_pass_rate no longer asks for anything"
    elif now < was and (new.max_regressions or has_failures):
        yield "max_regressions was set, so some cases may fail where all had to pass"
    if old.max_regressions is not None and now < 1:
        if new.max_regressions is None:
            yield "max_regressions was removed"
        elif new.max_regressions > old.max_regressions:
            yield f"max_regressions rose from {old.max_regressions} to {new.max_regressions}"
    before, after = ({tag_key(tag): rate for tag, rate in gate.tags.items()} for gate in (old, new))
    for tag in before | after:
        if (least := _least_of_tag(new, after, tag)) < (used_to := _least_of_tag(old, before, tag)):
            yield f"tags: the share of {tag} that must pass fell from {used_to:g} to {least:g}"
        elif tag in exempt_tags(new) and not is_default(old):
            yield f"tags: cases tagged {tag} are now held only to their own threshold"


def _least_rate(gate: GateSettings) -> float:
    return 1 if is_default(gate) else gate.min_pass_rate or 0


def _least_of_tag(gate: GateSettings, rates: dict[str, float], tag: str) -> float:
    """Return the share of a tag's cases that is sure to pass."""
    return 1 if gate.min_pass_rate == 1 else rates.get(tag, 1 if is_default(gate) else 0)


def _accepted_failures(golden: Path) -> dict[str, Accepted]:
    """Return the baseline's failing entries, but for those of known failures, which excuse nothing."""
    baseline = read_baseline(golden)
    if not baseline or not (failing := {name: kept for name, kept in baseline.cases.items() if not kept.passed}):
        return {}
    cases = (entry.case for entry in read_cases([golden])[0])
    return {case.id: failing[case.id] for case in cases if case.id in failing and not case.known_failing}


def _of_baseline(earlier: str, failing: dict[str, Accepted], gate: GateSettings) -> Iterator[Found]:
    old = {}
    with suppress(ValueError):
        old = Baseline.model_validate_json(earlier).cases
    for name, kept in failing.items():
        if not (was := old.get(name)):
            # Only max_regressions reads the baseline.
            yield gate.max_regressions is not None, f"{name} was added as failing"
        elif was.passed:
            yield True, f"{name} passed, and is now accepted as failing"
        elif was.fingerprint != kept.fingerprint:
            yield False, f"{name} is accepted as failing in another version; make sure that it is the same failure"
