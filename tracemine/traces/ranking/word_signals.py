"""The signs of failure in what the agent and the user said in one trace."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from tracemine.models.conversation import ToolCall, calls_in
from tracemine.models.trace import Trace
from tracemine.text import count
from tracemine.traces import phrases
from tracemine.traces.names import holds
from tracemine.traces.phrases import is_escalation, refusal_phrase
from tracemine.traces.ranking.signals import READ, SHORT, STRONG, VAGUE, Signal

_LAST_LATIN = "\u036f"

_NUMBER = re.compile(r"\d{1,12}(?:,\d{3}){0,4}(?:\.\d{1,6})?")
_PRICE = re.compile(rf"[$€£₪]{_NUMBER.pattern}")


def word_signals(trace: Trace) -> list[Signal]:
    own, calls = trace.messages[trace.inherited :], trace.tool_calls
    turns = [message.content[:READ].lower() for message in own if message.role == "user" and message.content]
    return [
        *_ending(trace, calls),
        *_other_script(trace),
        *_ungrounded(trace, calls),
        *_complaints(turns),
        *_said_again(trace),
        *_giving_up(turns, calls),
    ]


def _ending(trace: Trace, calls: Sequence[ToolCall]) -> Iterator[Signal]:
    answer = (trace.answer or "")[:READ].strip()
    if trace.cut_off:
        yield Signal("cut_off", 2.5, "the answer was cut off at the token limit", "Answer cut off")
    elif len(answer) > 40 and phrases.DANGLING.search((trace.answer or "").rstrip()[-10:]):
        yield Signal("cut_off", 2, "the answer stops in mid-sentence", "Answer cut off")
    if not answer and _owes_an_answer(trace, calls):
        yield Signal("no_answer", 2.5, "the user got no answer", "No answer")
    if phrase := refusal_phrase(answer):
        # Late in a conversation, a refusal is more often the policy than a fault.
        weight = 2 if len(trace.turn_starts) <= SHORT else 0.5
        yield Signal("refusal", weight, f'the agent refused: "{phrase}"', f"Refuses{VAGUE}")
    if "```" not in answer and (debris := phrases.DEBRIS.search(answer)):
        yield Signal("debris", 2, f'the answer contains "{debris.group()}"', "Program text in the answer")
    words = answer.split()
    if len(words) >= 30 and len(set(words)) < len(words) / 5:
        yield Signal("debris", 2, "the answer repeats itself", "Answer repeats itself")


def _owes_an_answer(trace: Trace, calls: Sequence[ToolCall]) -> bool:
    if not trace.complete or not trace.messages or (calls and is_escalation(calls[-1].name)):
        return False
    # A whole conversation in one trace often ends on the user's goodbye.
    answered = any(message.role == "assistant" and message.content for message in trace.messages[trace.inherited :])
    return not (answered and trace.messages[-1].role == "user")


def _other_script(trace: Trace) -> Iterator[Signal]:
    request, answer = (trace.request or "")[:400], (trace.answer or "")[:READ]
    if request.isascii() or not answer.isascii() or not phrases.is_english(answer):
        return
    letters = list(filter(str.isalpha, request))
    if sum(letter > _LAST_LATIN for letter in letters) > max(5, 0.6 * len(letters)):
        yield Signal("debris", STRONG, "the answer is in English, and the request is not", "Answers in English")


def _ungrounded(trace: Trace, calls: Sequence[ToolCall]) -> Iterator[Signal]:
    """Find a price in the answer that the agent neither read nor could get by adding or subtracting two numbers."""
    prices = _PRICE.findall((trace.answer or "")[:READ]) if any(call.result for call in calls) else None
    if not prices:
        return
    sources = [trace.system, *(message.content for message in trace.messages[:-1])]
    told = " ".join(map(str, (*sources, *(call.result for call in calls_in(trace.messages)))))
    prices = [price for price in prices if not holds(told, price[1:])][:5]
    known = set(map(_cents, _NUMBER.findall(told))) if prices else set()
    for price in prices:
        cents = _cents(price[1:])
        derived = any(abs(cents - other) in known or cents + other in known for other in known)
        if not (cents in known or cents * 100 in known or derived):
            yield Signal(
                "ungrounded", 1.5, f"no tool returned the {price} in the answer", "States an unsupported price"
            )
            return


def _cents(number: str) -> int:
    return round(float(number.replace(",", "")) * 100)


def _complaints(turns: Sequence[str]) -> Iterator[Signal]:
    if correction := next(filter(None, map(phrases.CORRECTION.search, turns)), None):
        yield Signal(
            "complaint",
            1.5 if len(turns) <= SHORT else 1,
            f'the user corrected the agent: "{correction.group()}"',
            f"Is corrected by the user{VAGUE}",
        )
    for turn in reversed(turns[1:][-3:]):
        if unresolved := phrases.UNRESOLVED.search(turn):
            yield Signal(
                "complaint",
                1,
                f'near the end the user said "{unresolved.group()}"',
                f"Leaves the problem unsolved{VAGUE}",
            )
        if unresolved or phrases.RESOLVED.search(turn):
            break


def _said_again(trace: Trace) -> Iterator[Signal]:
    if len(starts := trace.turn_starts) < 2:
        return
    said = {at: (trace.messages[at].content or "")[:READ].lower() for at in starts}
    pairs = (
        (said[a], said[b]) for a, b in pairwise(starts) if b >= trace.inherited and not phrases.ASSENT.match(said[b])
    )
    bags = ((set(before.split()), set(after.split())) for before, after in pairs)
    if any(len(after) >= 4 and len(before & after) >= 0.75 * len(before | after) for before, after in bags):
        yield Signal("complaint", 1.5, "the user had to repeat a message", f"Makes the user repeat a message{VAGUE}")


def _giving_up(turns: Sequence[str], calls: Sequence[ToolCall]) -> Iterator[Signal]:
    # An early handover is usually the policy at work. A late one means that the agent tried and failed.
    escalated = any(is_escalation(call.name) for call in calls)
    if escalated and (len(turns) >= 10 or any(map(phrases.UNRESOLVED.search, turns[1:]))):
        reason = f"the agent handed over to a person after {count(len(turns), 'turn')}"
        yield Signal("gave_up", 1.5, reason, "Gives up and hands over")
