"""Answering an agent that asks before it acts, from the case's `if_asked` and without a model."""

import re
from collections.abc import Iterator

from tracemine.cases.case import Case
from tracemine.checks.trajectory import Pairing
from tracemine.runner import grade
from tracemine.traces.arguments import closeness, looks_like_an_id, words_in
from tracemine.traces.questions import asking

_SPARE_TURNS = 3
"""Beyond one for each thing that the user has to say and one to confirm each required call."""
_WANTS_AN_ID = re.compile(r"(?i)\b(?:ids?|number|code|reference|e-?mail)\b|_ids?\b")


def answers(case: Case, transcript: grade.Transcript) -> Iterator[str]:
    """Yield what the user says next, for as long as a required call is missing and the agent asks something."""
    assert case.if_asked
    yes, unsaid, said = case.if_asked.to_confirm, list(case.if_asked.for_more), None
    for _ in range(len(unsaid) + len(case.must_call) + _SPARE_TURNS):
        whole = next(section for section in transcript.sections(case) if section.checks is case)
        last = transcript.replies[-1]
        wanted = asking(last.output)
        is_waiting = Pairing(case.must_call, case.evidence(whole.reply, whole.given)).lacks_a_call
        if not (wanted and is_waiting) or grade.already_broken(whole):
            return
        is_stuck = said == yes and not last.tool_calls
        if wanted == "consent" and yes and not (is_stuck and unsaid):
            said = yes
        # "Anything else?" after a refusal is no question. After a job that was done, it invites the next.
        elif unsaid and (wanted != "anything else" or last.tool_calls):
            said = max(unsaid, key=lambda text: _fit(last.output or "", text))
            unsaid.remove(said)
        else:
            return
        yield said


def _fit(question: str, text: str) -> tuple[bool, float]:
    has_the_id = bool(_WANTS_AN_ID.search(question)) and any(map(looks_like_an_id, words_in(text)))
    return has_the_id, closeness(question, text) if has_the_id else 0
