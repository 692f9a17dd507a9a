"""Checks that the user writes: a function, a URL or a command, named under [checks] in tracemine.toml."""

import re
from typing import Any

from tracemine.agents.command import CommandConnection
from tracemine.agents.connection import CallError, ExitError, parse_json, quoted
from tracemine.agents.printed import objects, without
from tracemine.models.conversation import to_chat
from tracemine.models.verdict import Verdict
from tracemine.text import excerpt
from tracemine.workflows.running.grade import undecided
from tracemine.workflows.running.harness import Harness
from tracemine.workflows.running.transcript import Section

_NO = r"""["']?(false|no|fail(ed|ure)?|error)\b"""
_NOTHING = r"""["']?(0(\.0+)?|null|none|nil)(?![\w.])"""
_PASSED = r"(is_?|all_?|has_?)?pass(ed|es|ing)?|verdict"
_DENIAL = rf"""(?imx)
      (^[ \t]* | [{{(][ \t]* | ["']) ({_PASSED}) \\?["']? \s*(=>|[:=])\s* ({_NO}|{_NOTHING})
    | ["'] (ok|success|(is_?)?valid|correct|score) ["']\s*:\s* ({_NO}|{_NOTHING})
    | ["'] (result|status|outcome) ["']\s*:\s* {_NO}
    | ["'] fail(ed|ures)? ["']\s*:\s* (true|[1-9])
    | ^\{{\s* "error" \s*:\s* ["{{][^"}}]
    | ^ ["']?(false|fail|failed)["']? [ \t\r]*$
"""
"""Ways to say "it failed" other than the one that is read."""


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
        if isinstance(check, CommandConnection):
            passed, reason = _read_printed(check.run(request, traceparent)[0])
        else:
            passed, reason = _read(check.send(request, traceparent))
    except ExitError as error:
        passed, reason = False, str(error)
    except CallError as error:
        return undecided("custom", f"{check.role} {error}", name)
    reason = f"{name}: {excerpt(reason, 400)}" if reason else "" if passed else f"{name} failed"
    return Verdict(check="custom", kind="outcome", outcome="pass" if passed else "fail", reason=reason, criterion=name)


def _read(data: bytes) -> tuple[bool, Any]:
    try:
        answer = parse_json(data)
    except CallError:
        answer = None
    passed, reason = (answer.get("passed"), answer.get("reason")) if isinstance(answer, dict) else (answer, None)
    if isinstance(passed, bool):
        return passed, reason
    raise _unreadable(data)


def _read_printed(output: bytes) -> tuple[bool, Any]:
    """Return the verdict of a command that exited with 0, which is a pass unless what it printed casts doubt on it."""
    if output.strip() == b"false":
        return False, None
    found = objects(output)
    verdicts = [item for item in found if isinstance(item.fields.get("passed"), bool)]
    if failed := [item for item in verdicts if not item.fields["passed"]]:
        return _read(failed[0].text.encode())
    # A log entry may tell of any failure along the way, and so may the details of a verdict.
    settled = []
    for item in found:
        judges = any(re.fullmatch(_PASSED, key.strip(), re.IGNORECASE) for key in item.fields)
        if isinstance(item.fields.get("passed"), bool) or (item.is_log and not judges):
            settled.append(item)
        elif judges and not item.is_log:
            raise _unreadable(item.text.encode())
    rest = without(output, settled)
    if denial := re.search(_DENIAL, rest):
        raise _unreadable(rest[rest.rfind("\n", 0, denial.start() + 1) + 1 :].encode())
    return _read(verdicts[-1].text.encode()) if verdicts else (True, None)


def _unreadable(data: bytes) -> CallError:
    return CallError(f'must return true, false or {{"passed": ..., "reason": ...}}, but sent {quoted(data)}')
