"""Dates as people write them, and which of them are birth dates."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from tracemine.privacy import vocabulary
from tracemine.privacy.hits import Hit, matches

_MONTHS = [
    names.split()
    for names in (
        "january february march april may june july august september october november december",
        "ינואר פברואר מרץ אפריל מאי יוני יולי אוגוסט ספטמבר אוקטובר נובמבר דצמבר",
        "فروردین اردیبهشت خرداد تیر مرداد شهریور مهر آبان آذر دی بهمن اسفند",
    )
]
_NUMBERS = {name[:size]: number for names in _MONTHS for number, name in enumerate(names, 1) for size in (3, None)}
_NUMBERS["sept"] = 9
_MONTHS += [
    names.split()
    for names in (
        "januar februar märz april mai juni juli august september oktober november dezember",
        "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
        "enero febrero marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre",
        "janeiro fevereiro março abril maio junho julho agosto setembro outubro novembro dezembro",
        "gennaio febbraio marzo aprile maggio giugno luglio agosto settembre ottobre novembre dicembre",
        "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
    )
]
_NUMBERS |= {name: number for names in _MONTHS for number, name in enumerate(names, 1)}
_MONTH = rf"(?![\0-@])(?:{'|'.join(sorted(_NUMBERS, key=len, reverse=True))})"
"""Most numbers have no letter after them, and that is seen before a hundred names are tried."""
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"""(?<![\dA-Za-z])(?=[\djfmasond])(?:
        (?=\d)(?<!\d[-/.])(?: [12]\d{{3}}([-/.])\d\d?\1\d\d? | \d\d?([-/.])\d\d?\2(?:[12]\d{{3}}|\d\d)
                            | [12]\d{{3}}[年년]\ ?\d\d?[月월]\ ?\d\d?(?=[日일])
                            | {_DAY}(?:\ of|\ de|\.)?[ -]?[בל]?(?:{_MONTH})(?:\ de|[.,])?[ -]?(?:[12]\d{{3}}|'\d\d)
                            | \d\d(-?)(?:{_MONTH})\3\d\d(?![:\w]) )
        | (?<=date\()[12]\d{{3}},\ \d\d?,\ \d\d?(?=\))
        | (?=[jfmasond][aepuco])(?:{_MONTH})\.?\ (?:the\ )?{_DAY},?\ (?:[12]\d{{3}}|'\d\d)
    )(?!\d|[-/.]\d)""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_MAY_HAVE_DATE = re.compile(r"[0-9](?:(?<=[12])\d{3}(?!\d)|[-/.]\d\d?[-/.]|(?<='\d)\d|-?[A-Z][A-Za-z]{2}-?\d\d)")
_PART = re.compile(rf"(\d+)(st|nd|rd|th)?|({_MONTH})", re.IGNORECASE | re.ASCII)
_COMPACT = re.compile(r"(19\d\d|20\d\d|13\d\d)(\d\d)(\d\d)")

BIRTH = re.compile(
    r"birth|b(?<!\w.)(?:orn\b|day)|d(?<!\w.)[./]?o[./]?b\b|לידה|נולד|יליד|تولد|geboren|geburts|g(?<!\w.)eb\."
    r"|\(b\. |naissance|n(?<!\w.)(?:ée? le|ac[ií]|asc[ie]|at[oa] il)|родил|рожден|г\. ?р\."
    r"|urodz|doğum|lahir|ngày sinh|född|д\. ?р\.|р\. ?н\.|народж|ssr docs|생일|出生|生日|生年月日|생년월일|میلاد|जनम"
)
"""For text in lower case. Each choice starts with its letter, which makes the search quick."""
_OLDEST = 120


class Day(NamedTuple):
    """In whichever calendar it was written."""

    year: int
    month: int
    day: int


def spans(text: str) -> list[tuple[int, int]]:
    """Return where the text has a whole date."""
    near = [hint.start() for hint in _MAY_HAVE_DATE.finditer(text)]
    return [match.span() for match in matches(_DATE, text, near, 30)]


@lru_cache(maxsize=4096)
def readings(text: str) -> dict[Day, str]:
    """Return each day that a date may mean, with the order of its parts. 04/05/1990 has two."""
    if compact := _COMPACT.fullmatch(text):
        text = "-".join(compact.groups())
    parts = list(_PART.finditer(text))
    if len(parts) != 3 or len(text) > 40:
        return {}
    if len(parts[0][1] or "") == 4:
        orders = ["ymd"]
    else:
        orders = ["dmy"] if parts[1][3] else ["mdy"] if parts[0][3] else ["mdy", "dmy"]
    found = {}
    for order in orders:
        value = {role: int(part[1] or _NUMBERS[part[3].lower()]) for role, part in zip(order, parts, strict=True)}
        year = value["y"] if value["y"] > 99 else value["y"] + (1900 if value["y"] > 30 else 2000)
        if 1 <= value["m"] <= 12 and 1 <= value["d"] <= 31:
            found[Day(year, value["m"], value["d"])] = order
    return found


def written_like(text: str, order: str, day: Day) -> str:
    """Return the day, spelt as the text spells its own."""
    if _COMPACT.fullmatch(text):
        return f"{day.year}{day.month:02}{day.day:02}"
    values = iter([dict(zip("ymd", day, strict=True))[role] for role in order])
    is_padded = not re.search(r"(?<!\d)\d(?!\d)|[^\W\d]|, ", text) or bool(re.search(r"(?<!\d)0", text))

    def respell(part: re.Match[str]) -> str:
        value = next(values)
        if name := part[3]:
            begun = [names for names in _MONTHS if any(full.startswith(name.lower()) for full in names)]
            names = next((names for names in begun if name.lower() in names), begun[0])
            new = names[value - 1] if name.lower() in names or not name.isascii() else names[value - 1][:3]
            return new.upper() if name.isupper() else new if name.islower() else new.capitalize()
        if part[2]:
            return f"{value}{'th' if 10 < value < 14 else {1: 'st', 2: 'nd', 3: 'rd'}.get(value % 10, 'th')}"
        return str(value)[-len(part[1]) :] if value > 99 else f"{value:02}" if is_padded else str(value)

    return _PART.sub(respell, text)


def find_birth_dates(text: str, spans: list[tuple[int, int]], question: str) -> Iterator[Hit]:
    """Yield the dates that follow a word for birth, or that are long past and stand near one or after a name."""
    done, is_cue_spent = 0, False
    for start, end in spans:
        before, done = text[max(done, start - 60) : start], end
        if not (days := readings(text[start:end])):
            continue
        year = next(iter(days)).year
        age = datetime.now(UTC).year - (year + 621 if year < 1500 else year)
        is_old, cue = age >= 10, BIRTH.search(before.lower())
        # Nobody alive was born then, or it is "admitted on" after the birth date has been given.
        if age > _OLDEST or (
            is_cue_spent and not cue and re.search(r"(?:[a-z]ed|[Dd]ate|since|\b(?:on|vom|du|del)):? $", before)
        ):
            continue
        if cue and (is_old or not re.search(r"[,;.\n] ?\w+ \w|\n.*\w", before[cue.end() :])):
            is_cue_spent = True
            yield Hit(start, end, "birth_date")
            continue
        is_answer = len(text) < 80 and len(spans) == 1 and not before.endswith(("on ", "for ", "to "))
        is_near_cue = is_old and (BIRTH.search(text[max(0, start - 300) : end + 30].lower()) or _ends_in_name(before))
        if is_near_cue or ((is_old or is_answer) and BIRTH.search(question.lower())):
            yield Hit(start, end, "birth_date", guess=True)


def _ends_in_name(text: str) -> bool:
    name = re.search(r"\b([A-Z]\w+) ([A-Z]\w+)[*, (|-]+$", text)
    return bool(name and (vocabulary.is_given(name[1].lower()) or vocabulary.is_common_name(name[2].lower())))
