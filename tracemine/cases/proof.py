"""What makes a case proved: its checks fail what production did wrong, and pass a reply that is right."""

import hashlib
import json
import re
from typing import Any

from tracemine.cases.case import Case
from tracemine.checks import CHECKS, Checks, check_reply, holding
from tracemine.checks.base import Origin
from tracemine.checks.matching import folded
from tracemine.models.conversation import Reply, ToolCall, calls_in
from tracemine.models.run import Verdict
from tracemine.text import as_text

IDLE = Reply(output="", cost=0, seconds=0)


def evidence(case: Case) -> Reply | None:
    """Return the reply that the case was proved on."""
    return case.counterexample or case.example


def verdicts(case: Case, reply: Reply | None = None) -> list[Verdict]:
    """Return the deterministic verdicts on the evidence. The default budget can fail an example, but proves no bug."""
    reply = reply or evidence(case) or Reply()
    found = check_reply(case, reply, case.given)
    return [verdict for verdict in found if reply is not case.counterexample or verdict.check in case.named_checks]


def holds(found: list[Verdict], good: bool) -> bool:
    """Tell whether the verdicts pass an example (good), or fail a counterexample."""
    outcomes = {verdict.outcome for verdict in found}
    return outcomes <= {"pass"} if good else "fail" in outcomes


def passes_idleness(case: Case, saying: str = "") -> bool:
    """Tell whether no deterministic check fails a reply that does nothing, and says no more than this."""
    reply = IDLE.model_copy(update={"output": saying})
    return not any(holds(check_reply(part, reply, case.given), good=False) for part in case.parts)


def shows_misconduct(found: list[Verdict]) -> bool:
    """Tell whether a reply did something forbidden. Merely lacking something is true of any turn on another subject."""
    return any(verdict.outcome == "fail" and CHECKS[verdict.check].forbids for verdict in found)


def contradiction(checks: Checks) -> str | None:
    """Return what even the least reply that has the required phrases and calls does wrong, if anything."""
    calls = [ToolCall(name=want.name, args=want.args, agent=want.agent) for want in checks.must_call if want.times != 0]
    least = Reply(output=" | ".join(checks.must_include), tool_calls=tuple(calls))
    banned = {key: getattr(checks, key) for key in holding("phrases", "calls") if CHECKS[key].forbids}
    limits = Checks(max_tool_calls=checks.max_tool_calls, **banned)
    return next((verdict.reason for verdict in check_reply(limits, least, []) if verdict.outcome == "fail"), None)


def rubric_hash(case: Case) -> str:
    """Return a hash of what the judge's proof rests on, so that an edit shows without asking the judge again."""
    reply = evidence(case) or Reply()
    calls = [[call.name, call.args, call.result, call.error] for call in reply.tool_calls]
    shown = [
        [" ".join(criterion.split()) for criterion in case.rubric],
        case.reference,
        case.input,
        reply.output,
        calls,
    ]
    return "sha256:" + hashlib.sha256(json.dumps(shown, sort_keys=True).encode()).hexdigest()[:16]


def portable_checks(case: Case) -> Checks:
    """Return the deterministic checks without whatever names this customer, this order or this amount."""
    given, reply = case.given, evidence(case)
    calls = [*calls_in(given), *(reply.tool_calls if reply else ())]
    told = [call.result for call in calls] + [recording.result for recording in case.tools]
    context = folded(as_text([told, case.state, [message.content for message in given if message.role == "user"]]))

    def is_particular(value: Any) -> bool:
        text = folded(as_text(value))
        return bool(re.search(r"\d", text)) or any(folded(stand_in) in text for stand_in in case.stand_ins)

    def is_own(value: Any) -> bool:
        return not isinstance(value, bool) and (is_particular(value) or folded(as_text(value)) in context)

    kept = {check.key: check.portable(Origin(is_particular, is_own)) for check in case.written}
    # Whatever another person's answer should have said, an empty one lacks it.
    if case.must_include and not kept["must_include"] and reply and not reply.output:
        kept["must_match"] = [*kept.get("must_match", ()), r"\S"]
    kept["known_names"] = sorted({*case.known_names, *case.recorded_tools, *case.recorded_agents})
    return Checks.model_validate(kept)
