"""What to tell the person about a new case: why it is refused, and what is worth a second look."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

from tracemine.cases.case import Case, Recording
from tracemine.checks import Checks
from tracemine.checks.forbidden import forbids
from tracemine.checks.trajectory import RequiredCall, fits
from tracemine.limits import MB
from tracemine.models.conversation import calls_in
from tracemine.models.run import Verdict
from tracemine.models.trace import Trace
from tracemine.text import as_text
from tracemine.traces.arguments import leaves, spaced
from tracemine.traces.phrases import BAD_NEWS, is_write
from tracemine.traces.questions import is_assent
from tracemine.traces.turns import Cut

_ALIKE = 0.7
"""The share of their words that two requests have in common when they are near-duplicates."""
_TRUNCATED = re.compile(r"(?i)[<\[(](?:\.\.\. ?)?(?:\w+ ){0,2}truncated\b[^<>\[\]()]{0,60}[>\])]")
_MEDIA = re.compile(r"\[(?:(?:image|audio|video|application)(?:/[\w.+-]+)?|file)(?:, [\d,]+ KB)?\]")
_FEW_WORDS = 6
_LARGE = MB // 4

IDLE = "an agent that does nothing passes, so add what it should have done, with --must-call or --must-include"
GOODBYE = "the user only takes leave in this turn, so pick the one that went wrong with --turn"
ASKED_FIRST = (
    "Production asked in this turn, and did what is required once it had an answer. So the case gives no answer, and"
    " fails an agent that asks."
)


def gist(checks: Checks, cut: Cut) -> str:
    """Return a few words to name a case by."""
    phrases = [
        *(f"calls {spaced(want.name)}" for want in checks.must_call),
        *(f"never calls {spaced(rule.name)}" for rule in checks.must_not_call),
        *(f"says {phrase}" for phrase in checks.must_include),
        *(f"never says {phrase}" for phrase in checks.must_not_include),
        *checks.rubric,
        *map(spaced, checks.custom),
        *(f"handles failed {spaced(call.name)}" for call in cut.reply.tool_calls if call.error),
        *(() if cut.reply.output else ["gives an answer"]),
        *checks.named_checks,
    ]
    return phrases[0] if phrases else "case"


def why_unproved(verdicts: Sequence[Verdict], cut: Cut, *, good: bool, held: bool, tried: int) -> str:
    """Return why the checks are no proof. `held` tells whether they were one before redaction."""
    if held:
        return (
            f"The checks {'pass' if good else 'fail'} the real reply but not the redacted one, so they rest on part "
            "of a personal value. Check for the whole value, or --keep it."
        )
    where = f"any of the {tried} answered turns" if tried > 1 else f"turn {cut.turn}"
    reasons = "; ".join(verdict.reason for verdict in verdicts if verdict.outcome != "pass")
    if good:
        return f"The checks do not pass {where}: {reasons or 'they differ before redaction'}. Correct them."
    undecided = "".join(f" ({verdict.reason})" for verdict in verdicts if verdict.outcome == "error")
    return (
        f"The checks do not fail {where}{undecided}, so they would not catch the bug. "
        "Choose a check that the reply breaks, or use --good to keep it as a right answer."
    )


def on_the_choice(cut: Cut, failing: Sequence[Cut], tried: Sequence[Cut]) -> Iterator[str]:
    """Question a turn that was chosen for what it lacks, since a greeting or a goodbye lacks that too."""
    if len(failing) > 1:
        others = ", ".join(map(str, sorted(other.turn for other in failing if other is not cut)))
        yield f"The checks also fail on turn {others}. If the agent went wrong there, pick it with --turn."
    if failing and tried[0].turn not in {other.turn for other in failing} and tried[0].turn > cut.turn:
        yield f"Turn {tried[0].turn} passes the checks. Make sure that turn {cut.turn} should have."


def on_a_prohibition(case: Case) -> Iterator[str]:
    """Offer what to require beside a forbidden call. The trace cannot tell which of them every right agent does."""
    calls = case.counterexample.tool_calls if case.counterexample else ()
    banned = (at for at, call in enumerate(calls) for rule in case.must_not_call if forbids(rule.name, call.name))
    wrong = next(banned, None)
    if wrong is None:
        return
    subjects = {value for _, value in leaves(calls[wrong].args)}
    lookups = (call for call in reversed(calls[:wrong]) if not (call.error or is_write(call.name)))
    lookup = next((call.name for call in lookups if subjects & {value for _, value in leaves(call.args)}), None)
    offers = [
        *([f"must_call: {json.dumps(lookup)}  # it has to look that up first"] if lookup else []),
        "must_include: '?'  # it has to ask first",
        f"must_match: {json.dumps(f'(?i){BAD_NEWS.pattern}', ensure_ascii=False)}  # it has to say no, in English",
    ]
    yield "\n  ".join(["To prove it, paste into the case a line that is true of every right reply:", *offers])


def on_untried(names: Sequence[str]) -> Iterator[str]:
    for name in names:
        yield (
            f"The check {name} was not tried: only a function under @tracemine.check, named in tracemine.toml, that"
            " reads no state can be part of a proof."
        )


def on_a_loan(lent: Sequence[Recording], *, from_elsewhere: bool) -> str:
    origin = "another trace, without its user's details" if from_elsewhere else "another call in this conversation"
    return f"Borrowed from {origin}, so check the fit under tools: {', '.join(recording.name for recording in lent)}."


def on_untold(tool: str, keys: Iterable[str]) -> str:
    return (
        f"neither the conversation nor a recorded result gives the {' or '.join(dict.fromkeys(keys))} that {tool} needs"
    )


def on_a_placeholder(tool: str) -> str:
    return f"No cached trace has a result for {tool}. Write a real one under tools."


def on_the_turn(trace: Trace, cut: Cut, checks: Checks) -> Iterator[str]:
    yield from trace.doubts
    if not trace.complete:
        yield "This trace is still running or partly missing, so a call that it seems to lack may have been made."
    if not cut.reply.as_messages():
        yield f"Production gave no reply to turn {cut.turn}, so any required phrase or call fails on it."
    for want in already_made(cut, checks):
        yield f"{want.name} already succeeded before turn {cut.turn}. Unless it is due again, pick another --turn."


def already_made(cut: Cut, checks: Checks) -> Iterator[RequiredCall]:
    """Yield the required calls that the history has, and that production did not make again."""
    earlier = [call for call in calls_in(cut.given) if not call.error]
    for want in (want for want in checks.must_call if want.times != 0):
        if any(fits(want, call) for call in earlier) and not any(fits(want, call) for call in cut.reply.tool_calls):
            yield want


def on_thin_evidence(case: Case) -> Iterator[str]:
    """Say where the trace held too little, or too much, to make a faithful case from."""
    told = as_text([[said.content for said in case.given], [[one.args, one.result] for one in case.recorded_calls]])
    if _TRUNCATED.search(told):
        yield "Part of this trace was truncated when it was logged, so the case holds only a marker. Write it in."
    if media := _MEDIA.search(told):
        yield f"The case lacks a file or image, and holds only the marker {media[0]}. Describe it there in words."
    if empty := dict.fromkeys(one.name for one in case.tools if one.result is None and not one.error):
        yield f"The trace holds no result for {', '.join(empty)}, so replay has none to serve. Write it under tools."
    if not case.history and is_assent(case.input) and len((case.input or "").split()) <= _FEW_WORDS:
        yield "The input answers an earlier turn that the trace lacks. Pull its session, or write the history in."
    checked = as_text([case.must_include, [call.args for call in (*case.must_call, *case.must_not_call)]])
    if any(int(number) > 2**53 for number in re.findall(r'(?<![\w".])\d{16,40}(?![\w".])', checked)):
        yield "A check rests on a number above 2^53, which JavaScript and Langfuse round. Make sure that it is exact."
    if (size := len(told.encode())) > _LARGE:
        yield f"The case is about {size / MB:.1f} MB, too large to review. Try an earlier --turn, or trim its results."


def on_the_case(case: Case, others: Sequence[Case]) -> Iterator[str]:
    if alike := [other.id for other in others if _is_near_duplicate(case, other)]:
        yield f"This is a near-duplicate of {', '.join(alike[:3])}. One case for each bug is enough."
    actions = {want.name for want in case.must_call if is_write(want.name)}
    if len(actions) > 1 or len(case.rubric) > 3:
        several = " and ".join(sorted(actions)) if len(actions) > 1 else f"{len(case.rubric)} criteria"
        yield f"This tests several behaviours ({several}). A case for each would show which one broke."


def wording(case: Case, text: str | None) -> list[str]:
    """Return the words of a text from a case, without the stand-ins, which differ from one promotion to the next."""
    invented = {word for value in case.stand_ins for word in re.findall(r"\w+", value.casefold())}
    return [word for word in re.findall(r"\w+", (text or "").casefold()) if word not in invented]


def _is_near_duplicate(case: Case, other: Case) -> bool:
    if case.source and other.source and case.source.trace_id == other.source.trace_id:
        return case.source.turn == other.source.turn
    if _demands(case) != _demands(other):
        return False
    ours, theirs = _request(case), _request(other)
    return len(ours & theirs) >= _ALIKE * len(ours | theirs)


def _demands(case: Case) -> tuple[object, ...]:
    calls = [{call.name for call in calls} for calls in (case.must_call, case.must_not_call)]
    return (
        *calls,
        {phrase.casefold() for phrase in case.must_not_include},
        set(case.named_checks) - {"max_tool_calls"},
    )


def _request(case: Case) -> set[str]:
    opening = next((message.content for message in case.history if message.role == "user"), None)
    return {word for word in (*wording(case, opening), *wording(case, case.input)) if word.isalpha()}
