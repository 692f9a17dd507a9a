"""The personal values that are still in a case, and which of them can only be real."""

from typing import Any, NamedTuple

from tracemine.cases.case import Case
from tracemine.config import RedactSettings
from tracemine.privacy import shapes
from tracemine.privacy.hits import TOKEN, Hit, Normal, PersonalType, essence, fold
from tracemine.redact import Redactor


class Leak(NamedTuple):
    value: str
    kind: PersonalType
    certain: bool
    """It can hardly be anything but real, so lint fails. Otherwise lint warns."""


def find_leaks(settings: RedactSettings, case: Case, beside: Any = None) -> list[Leak]:
    """Return the personal values in a case, or in a document beside it, that are neither its stand-ins nor allowed."""
    redactor = Redactor(settings)
    redactor.learn(case if beside is None else beside)
    listed = " ".join(essence(Normal(value).text) for value in (*case.stand_ins, *settings.allow))
    leaks = (_leak_in(*finding, listed, is_promoted=case.source is not None) for finding in redactor.findings())
    return list({leak.value: leak for leak in leaks if leak}.values())


def _is_real(value: str, hit: Hit) -> bool:
    """Say whether the value passes its own checks and is none of the forms that people invent."""
    flat = essence(value)
    match hit.kind:
        case "secret":
            return not hit.guess and "example" not in flat
        case "email":
            return not shapes.is_reserved(value)
        case "card":
            # Payment providers' test numbers repeat a few digits.
            return shapes.is_card(flat) and len(set(flat)) > 4
        case "phone":
            is_invented = flat[-7:-4] == "555" or flat.endswith("1234567")
            may_be_an_id = hit.guess and value.isdecimal() and value[0] != "0"
            return not (is_invented or may_be_an_id) and shapes.is_phone(value)
        case "iban":
            return shapes.is_iban(value)
        case "national_id":
            return flat != "123456789" and bool(shapes.national_schemes(flat))
    return hit.kind == "custom"


def _is_listed(value: str, kind: PersonalType, listed: str) -> bool:
    """Stand-ins are listed as they were replaced, and a reply may join or spell them another way."""
    if kind in ("address", "custom"):
        return all(token in listed for token in TOKEN.findall(fold(value)) if kind == "custom" or token.isdecimal())
    return essence(value)[-7 if kind == "phone" else 0 :] in listed


def _leak_in(normal: Normal, hit: Hit, listed: str, *, is_promoted: bool) -> Leak | None:
    """Judge one hit. `listed` holds the essence of each stand-in and allowed value.

    Hand-written cases are full of invented names and ids, so only a promoted case is held to its stand-ins.
    """
    value = normal.text[hit.start : hit.end]
    if _is_listed(value, hit.kind, listed):
        return None
    is_real = _is_real(value, hit)
    is_suspect = hit.kind in ("secret", "card", "national_id") or (
        is_promoted and hit.kind != "id" and not (hit.guess and hit.kind == "person")
    )
    start, end = normal.span(hit.start, hit.end)
    return Leak(normal.original[start:end], hit.kind, is_real) if is_real or is_suspect else None
