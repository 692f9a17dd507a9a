"""What a tool's argument is, going by its key and value: an id, a value made up for the call, or free text."""

import re
from collections.abc import Iterator
from typing import Any

from tracemine.text import decoded
from tracemine.traces.names import spaced

UUID = re.compile(r"[0-9a-f]{8}-?(?:[0-9a-f]{4}-?){3}[0-9a-f]{12}", re.IGNORECASE)
UNSPACED = r"\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
"""The characters of scripts that put no space between words: Thai, Lao, Japanese and Chinese."""

_GENERATED_KEY = re.compile(
    r"\b(?:idempot|c?nonce|dedup)|\b(?:request|correlation|trace|span|call) ?id$|^(?:timestamp|now)$"
)
_ID_KEY = re.compile(r"\b(?:[ug]?u?id|e ?mail|phone|token|username)$")
_PROSE_KEY = re.compile(
    r"\b(?:summary|reason(?:ing)?|rationale|explanation|justification|thoughts?|notes?|comments?|memo|message"
    r"|description|subject|body|text|query|question|prompt)$"
)
_SPACED_WORD = re.compile(r"[^\W\d_]{2,}[.,!?;:]?\s")
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]{{10}}")


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each number and string in a JSON value, with the key that it stands under."""
    value = decoded(value)
    if isinstance(value, dict):
        for name, child in value.items():
            yield from leaves(child, name)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from leaves(child, key)
    elif value not in (None, "") and not isinstance(value, bool):
        yield key, value


def is_generated(key: str) -> bool:
    """Tell whether a caller is meant to make the value up, as with an idempotency key."""
    return _GENERATED_KEY.search(spaced(key)) is not None


def names_an_id(key: str) -> bool:
    return _ID_KEY.search(spaced(key)) is not None


def names_prose(key: str) -> bool:
    return _PROSE_KEY.search(spaced(key)) is not None


def is_prose(text: str) -> bool:
    return len(_SPACED_WORD.findall(text[:500])) >= 4 or _UNSPACED_RUN.search(text) is not None
