"""Checks that the user writes: a function, a URL or a command, named under [checks] in tracemine.toml."""

from typing import Any

from tracemine.agents.connection import CallError, ExitError, parse_json, quoted
from tracemine.models.conversation import to_chat
from tracemine.models.verdict import Verdict
from tracemine.text import excerpt
from tracemine.workflows.running.grade import undecided
from tracemine.workflows.running.harness import Harness
from tracemine.workflows.running.transcript import Section


def ask_check(harness: Harness, name: str, section: Section, trial_id: str, traceparent: str) -> Verdict:
    """Return the check's verdict, which is an error if it gives none."""
    check = harness.checks[name]
    request = {
        "output": section.reply.output,
        "tool_calls": section.reply.tool_calls,
        "messages": to_chat(section.conversation),
        "state_before": section.before,
        "state": section.after,
        "trial_id": trial_id,
    }
    try:
        passed, reason = _read(check.send(request, traceparent), name in harness.command_checks)
    except ExitError as error:
        passed, reason = False, str(error)
    except CallError as error:
        return undecided("custom", f"{check.role} {error}", name)
    reason = f"{name}: {excerpt(reason, 400)}" if reason else "" if passed else f"{name} failed"
    return Verdict(check="custom", kind="outcome", outcome="pass" if passed else "fail", reason=reason, criterion=name)


def _read(data: bytes, exited_well: bool) -> tuple[bool, Any]:
    try:
        answer = parse_json(data)
    except CallError:
        answer = None
    passed, reason = (answer.get("passed"), answer.get("reason")) if isinstance(answer, dict) else (answer, None)
    if isinstance(passed, bool):
        return passed, reason
    if exited_well:
        return True, None
    raise CallError(f'must return true, false or {{"passed": ..., "reason": ...}}, but sent {quoted(data)}')
