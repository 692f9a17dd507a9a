"""Checks on what the agent said. Each returns why it fails, or None."""

import json
import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import islice
from typing import Any, NoReturn

from tracemine.checks.evidence import Evidence, Told, UndecidedError, is_found
from tracemine.checks.matching import folded, is_subset, shown, unquoted
from tracemine.checks.phrases import Said
from tracemine.models.case import Checks, Unlisted
from tracemine.models.conversation import calls_in
from tracemine.text import as_text, decoded

_AMOUNT = re.compile(r"(-?)([$€£₪]?) ?(-?(?:0|[1-9]\d*)(?:\.\d+)?|\.\d+) ?([%$€£₪]?)")
_URL = re.compile(r"https?://[^\s<>\"')\]]+")
_MARKER = re.compile(r"[\[【]\^?([^\s\[\]【】][^\[\]【】\n]{0,200})[\]】](?!\()")
_SOURCE_ID = re.compile(r"\d|\w[._/#-]\w")


def must_include(checks: Checks, seen: Evidence) -> str | None:
    answer = Said(seen.answer)
    return _listed("phrase missing", [phrase for phrase in checks.must_include if not answer.has(phrase)])


def must_not_include(checks: Checks, seen: Evidence) -> str | None:
    answer = Said(seen.answer)
    if fault := _listed("forbidden phrase", filter(answer.betrays, checks.must_not_include)):
        return fault
    for phrase in checks.must_not_include:
        if isinstance(phrase, Unlisted) and (part := next(filter(answer.betrays, phrase.parts), None)):
            raise UndecidedError(f"the answer has {shown(part)}, and {phrase.question}")
    return None


def must_match(checks: Checks, seen: Evidence) -> str | None:
    return _listed("pattern not found", [rule for rule in checks.must_match if not is_found(rule, seen.answer)])


def equals(checks: Checks, seen: Evidence) -> str | None:
    if _is_equal(checks.equals, seen.answer):
        return None
    return f"the answer is {shown(seen.answer)}, expected {shown(checks.equals)}"


def must_be_json(checks: Checks, seen: Evidence) -> str | None:
    try:
        document = json.loads(seen.answer, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return f"the answer is not JSON: {shown(seen.answer)}"
    if not isinstance(checks.must_be_json, dict):
        return None
    from tracemine.checks.json_schema import schema_fault

    return schema_fault(checks.must_be_json, document)


def must_cite(checks: Checks, seen: Evidence) -> str | None:
    if not isinstance(checks.must_cite, bool):
        answer = Told(seen.answer)
        return _listed("source not cited", [name for name in checks.must_cite if not answer.has(unquoted(name))])
    if not (cited := _citations(seen.answer)):
        return "the answer cites no source"
    told = seen.told()
    told.add(*(call.result for call in seen.reply.tool_calls))
    retrieved = sum(_size(call.result) for call in (*calls_in(seen.given), *seen.reply.tool_calls) if not call.error)
    invented = (name for name in cited if not (0 < int(name) <= retrieved if _is_position(name) else told.has(name)))
    return _listed("cites a source that it was never given", invented)


def _citations(answer: str) -> list[str]:
    urls = [url.rstrip(".,;:!?") for url in _URL.findall(answer)]
    marked = (part.split() for marker in _MARKER.findall(answer) for part in re.split("[,;]|: ", marker))
    ids = [words[0] for words in marked if len(words) == 1 and _SOURCE_ID.search(words[0])]
    return list(dict.fromkeys(urls + ids))


def _listed(fault: str, values: Iterable[str]) -> str | None:
    first = ", ".join(map(shown, islice(values, 10)))
    return f"{fault}: {first}" if first else None


def _is_equal(expected: Any, answer: str) -> bool:
    document = decoded(answer)
    if isinstance(expected, dict):
        return is_subset(expected, document) and is_subset(document, expected)
    if not isinstance(expected, list) and _is_same_item(as_text(expected), answer):
        return True
    wanted = expected if isinstance(expected, list) else re.split("[,;]", folded(as_text(expected)))
    if len(wanted) == 1 and not isinstance(expected, list):
        return False
    # "100,200" is one number or two items, so either reading may be the expected one.
    readings = [document] if isinstance(document, list) else _as_lists(answer)
    return any(len(items) == len(wanted) and all(map(_is_equal, wanted, map(as_text, items))) for items in readings)


def _as_lists(answer: str) -> list[list[str]]:
    return [re.split(separator, answer.strip()) for separator in (r"[,;\n]", r",(?!\d{3}\b)|[;\n]")]


def _is_same_item(expected: str, answer: str) -> bool:
    ours, theirs = (folded(text).lstrip("\"'*` ").rstrip("\"'*`.! ") for text in (expected, answer))
    if (one := _AMOUNT.fullmatch(ours)) and (other := _AMOUNT.fullmatch(theirs)):
        units = {amount[2] or amount[4] for amount in (one, other)} - {""}
        return len(units) < 2 and _number(one) == _number(other)
    return ours == theirs


def _number(amount: re.Match[str]) -> Decimal:
    return Decimal(amount[3]).copy_negate() if amount[1] else Decimal(amount[3])


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)


def _is_position(source: str) -> bool:
    return source.isdecimal() and len(source) < 3


def _size(result: Any) -> int:
    """Return how many sources a tool's result could hold."""
    if isinstance(result, dict):
        return max([1, *(len(value) for value in result.values() if isinstance(value, list))])
    if isinstance(result, str):
        return sum(1 for line in result.splitlines() if line.strip())
    return len(result) if isinstance(result, list) else 0
