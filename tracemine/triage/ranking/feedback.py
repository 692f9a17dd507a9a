"""Reading Langfuse scores as signals. A score's name and scale are the application's choice, so both are inferred."""

import re
from collections.abc import Iterable, Iterator, Mapping

from tracemine.models.trace import Score
from tracemine.text import excerpt
from tracemine.traces.arguments import naming
from tracemine.triage.ranking.signals import VAGUE, Signal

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
