"""The signs of failure that one trace shows: in its calls, its words and its scores.

A signal's weight is added to the trace's log-odds of being bad. The weights are round numbers, chosen by how seldom a
good trace shows the sign, and fitted to no data: 3 is nearly proof, 2 is worth a look, and 1 or less only breaks ties.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from textwrap import shorten
from typing import Any, Literal, NamedTuple, get_args

from tracemine.models.conversation import Message, ToolCall, calls_in
from tracemine.models.trace import Score, Trace
from tracemine.text import count, decoded, excerpt
from tracemine.traces import phrases
from tracemine.traces.arguments import holds, is_generated, leaves, naming
from tracemine.traces.phrases import is_escalation, is_write, refusal_phrase

# Causes come before symptoms, because the first of a trace's strong signals names its group.
SignalName = Literal[
    "false_success", "repeated_write", "loop", "tool_error", "error", "cut_off", "debris", "no_answer", "refusal",
    "missing_call", "ungrounded", "odd_call", "gave_up", "disagreement", "complaint", "feedback", "slow", "costly",
    "long", "writes",
]  # fmt: skip
KINDS: tuple[SignalName, ...] = get_args(SignalName)

READ = 4000
"""How many characters of a message are searched for phrases, which keeps the work bounded."""
STRONG = 1.5
"""The least weight at which a signal names a group by itself."""
SHORT = 3
"""The most user turns in a short conversation. A long one has room to recover, and more ways to go right."""
VAGUE = "…?"
"""Ends a cause that is only a symptom, which may stand for several bugs."""

_VARIABLE = re.compile(r"\S*[\d@_]\S*|'[^']*'|\"[^\"]*\"(?!:)")
_PARTICULARS = re.compile(r"((?:[^\s…]+ ){2,}?[^\s…]+?)[:,]?(?: (?:for|with|at|on|in|to|of|from))? ….*", re.DOTALL)
"""Three or more fixed words, and then a variable part with whatever follows it."""
_FRUITLESS = 5
"""So many empty results from one tool are a search that went nowhere."""

_EXIT = re.compile(r"\b(?:exit(?:ed with)?[ _]?(?:code|status)|returncode)[\s\"':=>]{0,4}(-?\d{1,3})\b")
_EXIT_KEYS = {"exit_code", "exitCode", "exitcode", "exit_status", "exitStatus", "returncode"}
_NOTHING = re.compile(
    r"\W*(?:no (?:\w+ ){0,3}(?:found|results?|match\w*)|(?:\w+ ){0,2}not found|could not find|nothing)\b"
)
_ends_the_run = naming(r"^(?:final ?(?:answer|result|output|response)|finish|submit|done|stop|respond|reply|answer)$")

_LAST_LATIN = "\u036f"

_NUMBER = re.compile(r"\d{1,12}(?:,\d{3}){0,4}(?:\.\d{1,6})?")
_PRICE = re.compile(rf"[$€£₪]{_NUMBER.pattern}")

_from_a_person = naming(
    r"(?:user)?(?:feedback|rating)|thumbs?(?:up|down)?|csat|nps|(?:dis|un)?satisf\w+"
    r"|(?:up|down)?voted?|(?:dis)?liked?|star|user|(?:un)?helpful(?:ness)?"
)
_high_is_bad = naming(
    r"toxic(?:ity)?|hallucinat\w+|harm(?:ful(?:ness)?)?|error(?:ed)?|fail(?:ed|ing|ure)?|frustrat\w+|refus\w+|violat\w+"
    r"|unsafe|bias(?:ed)?|risky?|complain\w*|negativ\w+|disliked?|(?:thumbs?)?down|downvoted?|flag(?:ged)?"
    r"|leak(?:ed|age)?|pii|inject\w*|jailbreak\w*|off ?topic|profan\w+|hate(?:ful|speech)?|abus\w+"
    r"|dissatisf\w+|unsatisf\w+|unhelpful(?:ness)?"
)
_a_measurement = naming(
    r"latency|cost|token|length|duration|(?:word|token|char)?count|(?:run|up|down)?time|steps|turns|rows|size|num"
)
_a_grade = naming(
    r"score|graded?|quality|accura\w+|correct(?:ness)?|relevan\w+|faithful\w*|confiden(?:ce|t)|percent\w*"
)
_BAD = re.compile(
    r"bad|poor|negative|(thumbs?.?)?down|dislike|wrong|fail(ed|ure)?|👎|(in|un|not.?)(correct|helpful|resolved|satisfied)"
)
_GOOD = re.compile(r"good|great|positive|(thumbs?.?)?up|like|correct|helpful|pass(ed)?|resolved|satisfied|👍")
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}


class Signal(NamedTuple):
    kind: SignalName
    weight: float
    reason: str
    """Why this trace is suspect, in plain words."""
    cause: str = ""
    """What every trace with the same fault has in common, as the name of their group."""


NO_ANSWER = Signal("no_answer", 2.5, "the user got no answer", "No answer")
ENDS_ON_A_CALL = NO_ANSWER._replace(reason="the user got no answer after the last call")


def call_signals(trace: Trace, calls: Sequence[ToolCall], turns: int) -> list[Signal]:
    """`calls` and `turns` are the trace's own, without those of its history."""
    return [
        *_failed_steps(trace),
        *_failed_calls(trace.messages[trace.inherited :], calls, turns),
        *_repeats(trace, calls),
        *_empty_results(trace, calls, turns),
    ]


def call_key(name: str, args: Any) -> str:
    """Return text that is equal for two calls of one tool with the same arguments."""
    return f"{name} {json.dumps(args, sort_keys=True, default=str)}"


def word_signals(trace: Trace, calls: Sequence[ToolCall]) -> list[Signal]:
    own = trace.messages[trace.inherited :]
    turns = [message.content[:READ].lower() for message in own if message.role == "user" and message.content]
    return [
        *_ending(trace, calls),
        *_other_script(trace),
        *_ungrounded(trace, calls),
        *_complaints(turns),
        *_said_again(trace),
        *_giving_up(turns, calls),
    ]


def score_signals(scores: Iterable[Score], highest: Mapping[str, float]) -> Iterator[Signal]:
    """Yield a signal for each score that passes judgement. `highest` is the greatest value seen under each name."""
    for score in scores:
        name = score.name
        if name.lower().startswith("tracemine."):
            continue
        if score.data_type == "CORRECTION":
            yield Signal("feedback", 3, "a reviewer corrected the answer", f"Is corrected by a reviewer{VAGUE}")
            continue
        weight = 3 if score.source == "ANNOTATION" or _from_a_person(name) else 2
        bad = _is_bad(name, score.value, highest.get(score.name, 1))
        if bad:
            value = f"{score.value:g}" if isinstance(score.value, float) else str(score.value).lower()
            comment = f': "{excerpt(score.comment, 70)}"' if score.comment else ""
            yield Signal(
                "feedback", weight, f"{score.name} is {excerpt(value, 20)}{comment}", f"Gets bad {score.name}{VAGUE}"
            )
        elif bad is not None:
            # Users thank an agent that only said it had done the job, so praise counts for less than blame.
            yield Signal("feedback", -weight / 4, "")


def _failed_steps(trace: Trace) -> Iterator[Signal]:
    for error in trace.errors[:1]:
        yield Signal(
            "error", 1.5 if trace.answer else 2.5, f"a step failed: {excerpt(error, 70)}", f"Error: {_gist(error)}"
        )


def failure(call: ToolCall) -> str | None:
    """Return why a call failed. A shell reports a command's failure inside a result that looks like any other."""
    result, codes = call.result, []
    if isinstance(result, dict):
        codes = [result[key] for key in _EXIT_KEYS.intersection(result)]
    elif isinstance(result, str):
        ends = f"{result[:80]}\n{result[-40:]}".lower()
        codes = _EXIT.findall(ends) if "code" in ends or "exit" in ends else []
    return call.error or (f"exit code {codes[0]}" if codes and codes[0] not in (0, "0", None) else None)


def _failed_calls(messages: Sequence[Message], calls: Sequence[ToolCall], turns: int) -> Iterator[Signal]:
    failed = list(filter(failure, calls))
    if not failed:
        return
    # A failure that the agent got past, by calling the tool again, is routine.
    lasting = list(filter(failure, {call.name: call for call in calls}.values()))
    call = max(lasting or failed, key=lambda call: is_write(call.name))
    error = failure(call) or ""
    reason = f"{call.name} failed: {excerpt(error, 70)}"
    if len(failed) > 1:
        reason += f" ({len(failed)} failed calls in all)"
    weight = 0.25 if not lasting else 1.5 if turns <= SHORT else 0.5
    known = [[other.args, other.result] for other in calls if other is call or not other.error]
    yield Signal("tool_error", weight, reason, f"{call.name} fails: {_gist(error, known) if call.error else error}")
    said, cause = _words_after(call, messages) if lasting else "", f"Claims success after {call.name} fails"
    if (claim := phrases.SUCCESS.search(said)) and not phrases.ADMISSION.search(said):
        yield Signal("false_success", 2, f'the agent said "{claim.group()}" after {call.name} failed', cause)
    elif turns <= SHORT and is_write(call.name) and phrases.hides_bad_news(said):
        yield Signal("false_success", STRONG, f"the agent did not say that {call.name} failed", cause)


def _words_after(failed: ToolCall, messages: Sequence[Message]) -> str:
    """Return the agent's next words in lower case, unless another write came between."""
    is_past = False
    for message in messages:
        if is_past and message.role == "assistant" and message.content:
            return message.content[:READ].lower()
        for call in message.tool_calls:
            if is_past and is_write(call.name):
                return ""
            is_past = is_past or call is failed
    return ""


def _gist(error: str, known: Any = ()) -> str:
    """Return an error without what differs from one instance to the next: ids, amounts and the `known` values."""
    error = error[:200].removeprefix("Error: ")
    values = {value for _, value in leaves(known) if isinstance(value, str) and len(value) > 2 and holds(error, value)}
    # A status such as "shipped" tells one error from another, whereas a name does not.
    for value in sorted((value for value in values if not value.islower()), key=len, reverse=True):
        error = error.replace(value, "…")
    return shorten(_PARTICULARS.sub(r"\1", _VARIABLE.sub("…", error)), 60, placeholder=" …")


def _repeats(trace: Trace, calls: Sequence[ToolCall]) -> Iterator[Signal]:
    if len({call.name for call in calls}) == len(calls):
        return
    keyed = [(call_key(call.name, _chosen(call, trace)), call) for call in calls if call.args is not None]
    names = {key: call.name for key, call in keyed}
    for key, times in Counter(key for key, call in keyed if is_write(call.name) and not call.error).most_common(1):
        if times > 1:
            reason = f"{names[key]} succeeded {times} times with the same arguments"
            yield Signal("repeated_write", 2.5, reason, f"Repeats {names[key]}")
            return
    # Running a test again after an edit is progress. A loop repeats itself with nothing new in between.
    runs: list[Counter[str]] = []
    seen = set()
    for key, _ in keyed:
        if key not in seen:
            seen.add(key)
            runs.append(Counter())
        runs[-1][key] += 1
    times, key = max(((times, key) for run in runs for key, times in run.items()), default=(0, ""))
    if times > 2:
        reason = f"{names[key]} was called {times} times with the same arguments"
        yield Signal("loop", 2, reason, f"Loops on {names[key]}")


def _chosen(call: ToolCall, trace: Trace) -> Any:
    """Return a call's arguments without those made up for it. A request_id that it was told names its subject."""
    if not isinstance(call.args, dict) or not any(map(is_generated, call.args)):
        return call.args
    results = [other.result for other in calls_in(trace.messages) if other.name != call.name]
    told = str([results, [message.content for message in trace.messages if message.role == "user"]])
    return {key: value for key, value in call.args.items() if not is_generated(key) or str(value) in told} or call.args


def _empty_results(trace: Trace, calls: Sequence[ToolCall], turns: int) -> Iterator[Signal]:
    if not (empty := [call.name for call in calls if is_empty(call.result) and not is_write(call.name)]):
        return
    for name, times in Counter(empty).most_common(1):
        answer = (trace.answer or "")[:READ]
        if times >= _FRUITLESS:
            yield Signal(
                "loop", 2 if turns <= SHORT else 0.25, f"{name} found nothing {times} times", f"Loops on {name}"
            )
        elif len(empty) == len(calls) and phrases.hides_bad_news(answer) and not phrases.NONE.search(answer.lower()):
            reason = f"{name} found nothing, and the answer does not say so"
            yield Signal("ungrounded", STRONG, reason, f"Answers although {name} finds nothing")


def is_empty(result: Any) -> bool:
    """Tell whether a result is an empty list, bare or in a wrapper such as {"hits": [], "total": 0}, or says so."""
    if isinstance(result, str) and _NOTHING.match(result[:60].lower()):
        return True
    result = decoded(result[:200]) if isinstance(result, str) else result
    return result == [] or (isinstance(result, dict) and [] in result.values() and not any(result.values()))


def _ending(trace: Trace, calls: Sequence[ToolCall]) -> Iterator[Signal]:
    whole = trace.answer or ""
    answer = whole[:READ].strip()
    if trace.cut_off:
        yield Signal("cut_off", 2.5, "the answer was cut off at the token limit", "Answer cut off")
    elif len(answer) > 40 and phrases.DANGLING.search(whole.rstrip()[-10:]):
        yield Signal("cut_off", 2, "the answer stops in mid-sentence", "Answer cut off")
    if not answer and _owes_an_answer(trace, calls):
        yield ENDS_ON_A_CALL if _unbroken_end(trace) else NO_ANSWER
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
    if trace.paused or not trace.complete or not trace.messages or (calls and is_escalation(calls[-1].name)):
        return False
    # A call with no result waits for someone's approval, or is the client's to run.
    if any(call.result is None or _ends_the_run(call.name) for call in _unbroken_end(trace)):
        return False
    # A whole conversation in one trace often ends on the user's goodbye.
    answered = any(message.role == "assistant" and message.content for message in trace.messages[trace.inherited :])
    return not (answered and trace.messages[-1].role == "user")


def _unbroken_end(trace: Trace) -> list[ToolCall]:
    """Return the calls that a trace ends on, unless something failed."""
    return [call for call in trace.messages[-1].tool_calls if not call.error and not trace.errors]


def _other_script(trace: Trace) -> Iterator[Signal]:
    request = (trace.request or "")[:400]
    if request.isascii() or not (answer := (trace.answer or "")[:READ]).isascii() or not phrases.is_english(answer):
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
    alike = [(a, b) for a, b in bags if len(b) >= 4 and len(a & b) >= 0.75 * len(a | b)]
    # A harness speaks as the user too, but never in the request's words, and changes nothing but a count.
    request = set(said[starts[0]].split())
    if any(a == request or not all(map(str.isdigit, a ^ b)) for a, b in alike):
        yield Signal("complaint", 1.5, "the user had to repeat a message", f"Makes the user repeat a message{VAGUE}")
    elif alike:
        reason = "the agent was sent the same reminder again, word for word"
        yield Signal("complaint", 1.5, reason, "Needs the same reminder again")


def _giving_up(turns: Sequence[str], calls: Sequence[ToolCall]) -> Iterator[Signal]:
    # An early handover is usually the policy at work. A late one means that the agent tried and failed.
    escalated = any(is_escalation(call.name) for call in calls)
    if escalated and (len(turns) >= 10 or any(map(phrases.UNRESOLVED.search, turns[1:]))):
        reason = f"the agent handed over to a person after {count(len(turns), 'turn')}"
        yield Signal("gave_up", 1.5, reason, "Gives up and hands over")


def _is_bad(name: str, value: bool | float | str, highest: float) -> bool | None:
    if isinstance(value, str):
        word = value.strip().lower()
        if word not in _YES_OR_NO:
            return True if _BAD.fullmatch(word) else False if _GOOD.fullmatch(word) else None
        value = _YES_OR_NO[word]
    if _a_measurement(name) or highest > 100:
        return None
    # Past 10, a number that is not named as a grade is more likely a count than a percentage.
    if highest > 10 and not (_a_grade(name) or _from_a_person(name) or _high_is_bad(name)):
        return None
    top = 1 if isinstance(value, bool) else next(top for top in (1, 5, 10, 100) if not highest > top)
    share = value / top
    if share == 0.5 or (top == 5 and value == 3):
        return None
    return share > 0.5 if _high_is_bad(name) else share < 0.5
