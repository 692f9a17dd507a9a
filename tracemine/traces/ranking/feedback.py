"""Reading Langfuse scores as signals. A score's name and scale are the application's choice, so both are inferred."""

import re
from collections.abc import Iterable, Iterator, Mapping

from tracemine.models.trace import Score
from tracemine.text import excerpt
from tracemine.traces.ranking.signals import VAGUE, Signal

_FROM_A_PERSON = re.compile(r"feedback|thumb|rating|csat|nps|satisf|vote|like|star|user|helpful")
_HIGH_IS_BAD = re.compile(
    r"toxic|hallucinat|harm|error|fail|frustrat|refus|violat|unsafe|bias|risk|complain|negative|dislike|down|flag|leak"
    r"|pii|inject|jailbreak|off.?topic|profan|hate|abus"
)
_A_MEASUREMENT = re.compile(r"latency|cost|token|length|duration|count|time|steps|turns|rows|size|\bnum_")
_A_GRADE = re.compile(r"score|grade|quality|accura|correct|relevan|faithful|confiden|percent")
_BAD = re.compile(
    r"bad|poor|negative|(thumbs?.?)?down|dislike|wrong|fail(ed|ure)?|👎|(in|un|not.?)(correct|helpful|resolved|satisfied)"
)
_GOOD = re.compile(r"good|great|positive|(thumbs?.?)?up|like|correct|helpful|pass(ed)?|resolved|satisfied|👍")
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}


def score_signals(scores: Iterable[Score], highest: Mapping[str, float]) -> Iterator[Signal]:
    """Yield a signal for each score that passes judgement. `highest` is the greatest value seen under each name."""
    for score in scores:
        name = score.name.lower()
        if name.startswith("tracemine."):
            continue
        if score.data_type == "CORRECTION":
            yield Signal("feedback", 3, "a reviewer corrected the answer", f"Is corrected by a reviewer{VAGUE}")
            continue
        weight = 3 if score.source == "ANNOTATION" or _FROM_A_PERSON.search(name) else 2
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
    if _A_MEASUREMENT.search(name.replace("sentiment", "")) or highest > 100:
        return None
    # Past 10, a number that is not named as a grade is more likely a count than a percentage.
    if highest > 10 and not any(kind.search(name) for kind in (_A_GRADE, _FROM_A_PERSON, _HIGH_IS_BAD)):
        return None
    top = 1 if isinstance(value, bool) else next(top for top in (1, 5, 10, 100) if not highest > top)
    share = value / top
    if share == 0.5 or (top == 5 and value == 3):
        return None
    return share > 0.5 if _HIGH_IS_BAD.search(name) else share < 0.5
