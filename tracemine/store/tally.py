"""What the failure modes are counted from: which traces were examined, and under which mode each is filed.

It is kept in history.db, so that counts outlive the cache, and holds none of a trace's text.
"""

import json
from collections.abc import Iterable
from datetime import UTC, date, datetime
from itertools import takewhile
from typing import NamedTuple

from tracemine.langfuse_api.ids import CLEARED, LABEL, MODE, MODEL_MODE, digest
from tracemine.store import labels, ranking, readings
from tracemine.store.cache import stamp
from tracemine.store.database import Database, transaction
from tracemine.store.labels import Label

_FEWEST_DRAWN = 10
"""A few traces at the head of the random order may have been read only because they are suspects."""


class Filing(NamedTuple):
    mode: str | None = None
    model: str | None = None
    """None for a person."""
    offered: tuple[str, ...] | None = ()
    """The modes that there were to choose from. None if that is not known."""

    @property
    def is_a_persons(self) -> bool:
        return bool(self.mode and not self.model)


class Examined(NamedTuple):
    trace: str
    day: date
    release: str | None
    bad: bool | None
    drawn: bool


def key_of(trace_id: str) -> str:
    return digest("examined", trace_id)


def latest_labels(cache: Database, history: Database) -> dict[str, Label]:
    """Return the latest word on each trace, ours or a teammate's, oldest first."""
    both = [*ranking.team_labels(cache, LABEL).items(), *labels.get_labels(history).items()]
    latest: dict[str, Label] = {}
    for trace_id, label in sorted(both, key=lambda pair: pair[1].at.timestamp() if pair[1].at else 0):
        latest.pop(trace_id, None)
        latest[trace_id] = label
    return latest


def save_filing(history: Database, trace_id: str, filing: Filing, at: str | None = None) -> None:
    offered = None if filing.offered is None else json.dumps(filing.offered)
    row = key_of(trace_id), filing.mode, filing.model, offered, at or stamp(datetime.now(UTC))
    history.execute("REPLACE INTO filings VALUES (?, ?, ?, ?, ?)", row)


def filings(history: Database, trace_ids: Iterable[str] | None = None) -> dict[str, Filing]:
    """Return the filings of these traces, or all, by the trace's key."""
    select = "SELECT trace, mode, model, offered FROM filings"
    if trace_ids is None:
        rows = history.execute(select)
    else:
        keys = json.dumps([*map(key_of, trace_ids)])
        rows = history.execute(f"{select} WHERE trace IN (SELECT value FROM json_each(?))", (keys,))
    return {key: Filing(mode, model, offered and tuple(json.loads(offered))) for key, mode, model, offered in rows}


def examined(history: Database) -> list[Examined]:
    rows = history.execute("SELECT * FROM examined ORDER BY day")
    return [
        Examined(key, date.fromisoformat(day), release, None if bad is None else bool(bad), bool(drawn))
        for key, day, release, bad, drawn in rows
    ]


def take_team_filings(cache: Database, history: Database) -> set[str]:
    """Keep what `pull` brought, and return the ids of those traces. A person outranks a model; else the later holds."""
    rows = cache.execute(
        "SELECT trace_id, name, value, comment, coalesce(timestamp, ?) FROM scores WHERE name IN (?, ?) ORDER BY 5",
        (stamp(datetime.fromtimestamp(0, UTC)), MODE, MODEL_MODE),
    ).fetchall()
    if not rows:
        return set()
    held, times = filings(history), dict(history.execute("SELECT trace, filed_at FROM filings"))
    for trace_id, name, value, comment, at in rows:
        key, model = key_of(trace_id), (comment or "a model") if name == MODEL_MODE else None
        theirs = Filing(None, model, ()) if value == CLEARED else Filing(str(value), model, None)
        if key not in held or _overrules(theirs, held[key], is_later=at > times[key]):
            save_filing(history, trace_id, theirs, at)
            held[key], times[key] = theirs, at
    return {trace_id for trace_id, *_ in rows}


def update(cache: Database, history: Database) -> None:
    """Note what is known of the cached traces that were examined. A person's word outranks a model's."""
    read, labelled = readings.of(cache), latest_labels(cache, history)
    verdicts = {trace_id: label.verdict == "bad" for trace_id, label in labelled.items() if label.verdict}
    numbers = ranking.numbers_of(cache, {*read, *labelled, *take_team_filings(cache, history)})
    if not numbers:
        return
    # The sample is the random order up to its first unexamined trace. Past that, it is mostly suspects that were read.
    seen = {numbers[trace_id] for trace_id in (*read, *verdicts) if trace_id in numbers}
    drawn = set(takewhile(seen.__contains__, ranking.random_sample(cache, len(seen))))
    if len(drawn) < _FEWEST_DRAWN:
        drawn.clear()
    bad = {trace_id: not served for trace_id, served in readings.served(cache).items()} | verdicts
    rows = cache.execute(
        "SELECT number, id, substr(started_at, 1, 10), release FROM traces "
        "WHERE number IN (SELECT value FROM json_each(?))",
        (json.dumps([*numbers.values()]),),
    )
    with transaction(history):
        # A teammate's label leaves with the cache, and a filing that it overruled must not count again then.
        good = [(key_of(trace_id),) for trace_id, is_bad in verdicts.items() if not is_bad]
        history.executemany("UPDATE filings SET mode = NULL, model = NULL, offered = '[]' WHERE trace = ?", good)
        history.executemany(
            "INSERT INTO examined VALUES (?, ?, ?, ?, ?) ON CONFLICT (trace) "
            "DO UPDATE SET day = ?2, release = ?3, bad = ?4, drawn = drawn OR ?5",
            [(key_of(id_), day, release, bad.get(id_), number in drawn) for number, id_, day, release in rows],
        )


def _overrules(theirs: Filing, ours: Filing, *, is_later: bool) -> bool:
    if (theirs.mode, theirs.model) == (ours.mode, ours.model):
        return False
    if theirs.is_a_persons and ours.model:
        return True
    # A person who was offered the modes and took none has chosen too.
    return is_later and not (theirs.model and not ours.model and (ours.mode or ours.offered))
