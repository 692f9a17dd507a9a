"""What a search means: words and filters, any of which a minus sign turns around."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tracemine.errors import InputError
from tracemine.store import cache, ranking, readings, words
from tracemine.text import excerpt

if TYPE_CHECKING:
    from tracemine.triage.labelling import Triage

_COLUMNS = {"user": "user_id", "session": "session_id", "env": "environment", "release": "release", "name": "name"}
FILTERS = (*_COLUMNS, "id", "tool", "mode", "note", "is")
STATES = ("good", "bad", "deferred", "promoted", "read", "unserved", "filed")
# A URL, a time and a word before a colon are words.
_TERM = re.compile(r'(-(?=[\w"]))?(?:([A-Za-z_]+):(?=[^\s/:\\]))?("[^"]*"?|[^\s"]+)')


class Term(NamedTuple):
    negated: bool
    key: str
    """Empty for a word or a phrase."""
    text: str


def terms(query: str) -> list[Term]:
    query = query.encode(errors="replace").decode().translate(str.maketrans("“”", '""'))
    return [Term(bool(minus), key.lower(), text) for minus, key, text in _TERM.findall(query)]


def search(triage: "Triage", query: str) -> set[int] | None:
    """Return the traces that match, or None for a blank query. Raises InputError for a filter that does not exist."""
    if not query.strip():
        return None
    meant = [term for term in terms(query) if term.key or words.query(term.text)]
    found = _Search(triage)
    wanted, unwanted = ([found.matching(term) for term in meant if term.negated == side] for side in (False, True))
    if unwanted and not wanted:
        wanted = [set(ranking.by_start(triage.cache))]
    # In place, since copying 100,000 numbers takes a good part of what a key may.
    left = wanted.pop() if wanted else set()
    for numbers in wanted:
        left &= numbers
    left.difference_update(*unwanted)
    return left


class _Search:
    def __init__(self, triage: "Triage") -> None:
        self._triage, self._db = triage, triage.cache

    def matching(self, term: Term) -> set[int]:
        value = term.text.strip('"')
        if term.key in _COLUMNS:
            return set(ranking.matching(self._db, _COLUMNS[term.key], value))
        match term.key:
            case "" if term.text.lower().removesuffix(":") in FILTERS and term.text.endswith(":"):
                raise InputError(f"{term.text} needs a value, with no space before it.")
            case "":
                return {*cache.search(self._db, term.text), *self._numbers(words.search(self._remarks, term.text))}
            case "note":
                return self._numbers(words.search(self._notes(), term.text))
            case "tool":
                return set(cache.calling(self._db, value))
            case "id":
                return self._numbers(cache.ids_starting(self._db, value, -1))
            case "mode":
                modes = self._triage.modes
                return self._numbers(modes.members()[modes.catalogue.find(value)])
            case "is":
                return self._numbers(self._in_state(value.lower()))
        near = get_close_matches(term.key, FILTERS, n=1, cutoff=0.4)
        advice = f"Did you mean {near[0]}:?" if near else f"The filters are {': '.join(FILTERS)}:."
        raise InputError(f"There is no filter {excerpt(term.key)}:. {advice} To search for the text, put it in quotes.")

    def _in_state(self, state: str) -> Iterable[str]:
        match state:
            case "good" | "bad" | "deferred":
                return [trace_id for trace_id, label in self._triage.labels().items() if label.mark == state]
            case "promoted":
                return self._triage.promoted()
            case "read":
                return [trace_id for trace_id, reading in readings.of(self._db).items() if reading.served]
            case "unserved":
                return [trace_id for trace_id, served in readings.served(self._db).items() if not served]
            case "filed":
                return [trace_id for ids in self._triage.modes.members().values() for trace_id in ids]
        raise InputError(f"There is no filter is:{excerpt(state)}. After is: comes one of {', '.join(STATES)}.")

    def _notes(self) -> list[tuple[str, str]]:
        return [(trace_id, label.note) for trace_id, label in self._triage.labels().items() if label.note]

    @cached_property
    def _remarks(self) -> list[tuple[str, str]]:
        """Return all that people and models have said of traces."""
        faults = [(trace_id, reading.fault) for trace_id, reading in readings.of(self._db).items() if reading.fault]
        names = [(trace_id, name) for name, ids in self._triage.modes.members().items() for trace_id in ids]
        return [*self._notes(), *faults, *names]

    def _numbers(self, trace_ids: Iterable[str]) -> set[int]:
        return set(ranking.numbers_of(self._db, set(trace_ids)).values())
