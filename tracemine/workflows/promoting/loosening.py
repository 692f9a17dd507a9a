"""Every way in which the gate has been loosened since a commit: in the cases, the settings or the baseline."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tracemine.cases.baseline import BASELINE_FILE, Accepted, Baseline, read_baseline
from tracemine.cases.earlier import Change, Earlier, case_changes
from tracemine.cases.files import Problem, read_cases
from tracemine.config import CONFIG_FILE, GateSettings, Project, Settings
from tracemine.errors import InputError
from tracemine.models.tags import tag_key
from tracemine.stats.gate import exempt_tags, is_default
from tracemine.text import read_text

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
