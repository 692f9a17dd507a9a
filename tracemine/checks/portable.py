"""The part of a case's checks that holds for anyone who asks the same kind of thing."""

import re
from collections import Counter
from typing import Any

from tracemine.checks.matching import folded
from tracemine.checks.proof import evidence, given_to
from tracemine.models.case import Case, Checks
from tracemine.models.conversation import calls_in
from tracemine.text import as_text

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
