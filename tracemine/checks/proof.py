"""What makes a case proved: its checks fail what production did wrong, and pass a reply that is right."""

import hashlib
import json
import re
from collections import Counter
from typing import Any

from tracemine.checks import check_reply
from tracemine.checks.matching import folded
from tracemine.models.case import Case, Checks
from tracemine.models.conversation import Message, Reply, ToolCall, calls_in
from tracemine.models.run import Verdict
from tracemine.text import as_text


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


_AS_THEY_ARE = {
    *("must_be_json", "must_hand_off", "must_not_hand_off", "no_invented_ids"),
    *("max_tool_calls", "max_cost", "max_seconds"),
}


def portable_checks(case: Case) -> Checks:
    """Return the deterministic checks without whatever names this customer, this order or this amount."""
    given, reply = given_to(case), evidence(case)
    calls = [*calls_in(given), *(reply.tool_calls if reply else ())]
    told = [call.result for call in calls] + [recording.result for recording in case.tools]
    context = folded(as_text([told, case.state, [message.content for message in given if message.role == "user"]]))

    def is_particular(value: Any) -> bool:
        text = folded(as_text(value))
        return bool(re.search(r"\d", text)) or any(folded(stand_in) in text for stand_in in case.stand_ins)

    def is_own(value: Any) -> bool:
        return not isinstance(value, bool) and (is_particular(value) or folded(as_text(value)) in context)

    rules = Counter(rule.name for rule in case.must_call)
    kept: dict[str, Any] = {key: getattr(case, key) for key in case.named_checks if key in _AS_THEY_ARE}
    kept["must_include"] = [phrase for phrase in case.must_include if not is_own(phrase)]
    kept["must_not_include"] = [phrase for phrase in case.must_not_include if not is_particular(phrase)]
    # The digits in \d{5} are not a value.
    kept["must_match"] = [rule for rule in case.must_match if not is_own(re.sub(r"\{[\d,]+\}|0-9", "", rule))]
    # Whatever another person's answer should have said, an empty one lacks it.
    if case.must_include and not kept["must_include"] and reply and not reply.output:
        kept["must_match"].append(r"\S")
    kept["known_names"] = sorted({*case.known_names, *case.recorded_tools, *case.recorded_agents})
    kept["must_cite"] = bool(case.must_cite)
    # Without its arguments, a forbidden call would forbid more than was meant.
    kept["must_not_call"] = [rule for rule in case.must_not_call if not any(map(is_own, (rule.args or {}).values()))]
    kept["must_call"] = [
        rule.model_copy(
            update={"args": {key: arg for key, arg in (rule.args or {}).items() if not is_own(arg)} or None}
        )
        if rules[name] == 1
        else name  # How many calls another request needs is not known.
        for name, rule in {rule.name: rule for rule in case.must_call}.items()
    ]
    if rules.total() == len(rules):
        kept["no_other_calls_to"] = case.no_other_calls_to
    return Checks.model_validate(kept)
