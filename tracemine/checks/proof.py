"""What makes a case proved: its checks fail what production did wrong, and pass a reply that is right."""

import hashlib
import json

from tracemine.checks import check_reply
from tracemine.models.case import Case, Checks
from tracemine.models.conversation import Message, ToolCall
from tracemine.models.reply import Reply
from tracemine.models.verdict import Verdict


def given_to(case: Case) -> list[Message]:
    """Return the conversation that the case's example and counterexample answer."""
    inputs = [text for text in (case.input, *(turn.input for turn in case.turns)) if text is not None]
    return [*case.history, *(Message(role="user", content=text) for text in inputs)]


def evidence(case: Case) -> Reply | None:
    """Return the reply that the case was proved on."""
    return case.counterexample or case.example


def verdicts(case: Case, reply: Reply | None = None) -> list[Verdict]:
    """Return the deterministic verdicts on the evidence. The default budget can fail an example, but proves no bug."""
    reply = reply or evidence(case) or Reply()
    found = check_reply(case, reply, given_to(case))
    return [verdict for verdict in found if reply is not case.counterexample or verdict.check in case.named_checks]


def holds(found: list[Verdict], good: bool) -> bool:
    """Tell whether the verdicts pass an example (good), or fail a counterexample."""
    outcomes = {verdict.outcome for verdict in found}
    return outcomes <= {"pass"} if good else "fail" in outcomes


def shows_misconduct(found: list[Verdict]) -> bool:
    """Tell whether a reply did something forbidden. Merely lacking something is true of any turn on another subject."""
    return any(
        verdict.outcome == "fail" and verdict.check.startswith(("must_not_", "no_", "max_")) for verdict in found
    )


def contradiction(checks: Checks) -> str | None:
    """Return what even the least reply that has the required phrases and calls does wrong, if anything."""
    calls = [ToolCall(name=want.name, args=want.args, agent=want.agent) for want in checks.must_call if want.times != 0]
    least = Reply(output=" | ".join(checks.must_include), tool_calls=tuple(calls))
    limits = Checks(**{key: getattr(checks, key) for key in ("must_not_include", "must_not_call", "max_tool_calls")})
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
