"""Which of the dates in prose are birth dates."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime

from tracemine.privacy import dates, vocabulary
from tracemine.privacy.hits import Hit

_BIRTH = re.compile(r"(?i)birth|\bborn\b|\bd\.?o\.?b\b|\bbday|לידה|נולד|יליד|تولد")


def find_birth_dates(text: str, spans: list[tuple[int, int]], question: str) -> Iterator[Hit]:
    """Yield the dates that follow a word for birth, or that are long past and stand near one or after a name."""
    done = 0
    for start, end in spans:
        before, done = text[max(done, start - 60) : start], end
        if not (days := dates.readings(text[start:end])):
            continue
        year = next(iter(days)).year
        is_old = (year + 621 if year < 1500 else year) <= datetime.now(UTC).year - 10
        cue = _BIRTH.search(before)
        if cue and (is_old or not re.search(r"[,;.\n] ?\w+ \w|\n.*\w", before[cue.end() :])):
            yield Hit(start, end, "birth_date")
            continue
        is_answer = len(text) < 80 and len(spans) == 1 and not before.endswith(("on ", "for ", "to "))
        is_near_cue = is_old and (_BIRTH.search(text, max(0, start - 300), end + 30) or _ends_in_name(before))
        if is_near_cue or ((is_old or is_answer) and _BIRTH.search(question)):
            yield Hit(start, end, "birth_date", guess=True)


def _ends_in_name(text: str) -> bool:
    name = re.search(r"\b([A-Z]\w+) ([A-Z]\w+)[*, (|-]+$", text)
    return bool(name and (vocabulary.is_given(name[1].lower()) or vocabulary.is_common_name(name[2].lower())))
