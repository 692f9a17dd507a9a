"""Labelling and searching the cached traces, and keeping their ranking up to date."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.langfuse_api.ids import SCORE_PREFIX
from tracemine.models.trace import ListedTrace, Trace
from tracemine.store import cache, labels, ranking, readings, retention, tally
from tracemine.store.database import Database, open_database, transaction
from tracemine.store.labels import Label, Mark
from tracemine.store.retention import open_cache
from tracemine.store.tally import Filing
from tracemine.text import read_text
from tracemine.triage.modes.filing import Modes
from tracemine.triage.search import search

_CASES = "cases by file"


@dataclass(frozen=True)
class Triage:
    project: Project
    cache: Database
    history: Database

    @cached_property
    def modes(self) -> Modes:
        return Modes(self)

    def refresh(self) -> None:
        """Bring the stored ranking up to date with the traces and the labels. With no news, this only reads."""
        waiting = ranking.unranked(self.cache)
        verdicts = {trace_id: label.verdict == "bad" for trace_id, label in self.labels().items() if label.verdict}
        fingerprint = sha256(ascii((verdicts, readings.version(self.cache))).encode()).hexdigest()
        if not waiting and cache.get_fact(self.cache, ranking.LEARNED_FROM) == fingerprint:
            return
        from tracemine.triage.ranking.rank import learn, rank_new

        if waiting:
            rank_new(self.cache, waiting)
        suspicions = learn(self.cache, self.history, verdicts, readings.served(self.cache))
        with transaction(self.cache):
            ranking.save_suspicions(self.cache, suspicions)
            cache.set_fact(self.cache, ranking.LEARNED_FROM, fingerprint)

    def labels(self) -> dict[str, Label]:
        """Return the latest word on each trace, ours or a teammate's, oldest first."""
        return tally.latest_labels(self.cache, self.history)

    def label(self, trace: Trace, mark: Mark | None, note: str | None = None) -> Label:
        """Save a label and queue it for Langfuse. With no note, the trace keeps the one that it has.

        A good trace is under no failure mode.
        """
        from tracemine.delivery.queueing import queue_label
        from tracemine.privacy.secrets import secrets_of

        number = ranking.numbers_of(self.cache, [trace.id]).values()
        features = next((batch[0][1:] for batch in ranking.features(self.cache, number)), None)
        before = labels.get_label(self.history, trace.id)
        if note:
            note = secrets_of(self.project).remove(note.encode(errors="replace").decode().strip())
        label = Label(mark, before.note if note is None else note)
        with transaction(self.history):
            if mark == "good" and self.modes.held(trace.id).mode:
                self.modes.save(trace, Filing())
            if mark != "deferred" or before.verdict:
                queue_label(self.history, self.project, trace, label.verdict, label.note)
            # Saved second, so that it is no older than its own copy when a pull brings that back.
            labels.save_label(self.history, trace.id, label, features)
            retention.remember_owners(self.history, self.cache, [trace.id])
        return label

    def cases(self) -> dict[str, list[str]]:
        """Return the ids of the golden cases that were made from each trace."""
        # Parsing every case would take longer than all the rest of the first screen, so only changed files are read.
        known = json.loads(cache.get_fact(self.cache, _CASES) or "{}")
        files: dict[str, Any] = {}
        for path, stamp in _files_in(str(self.project.golden)):
            files[path] = known[path] if known.get(path, [None])[0] == stamp else [stamp, _sources_in(Path(path))]
        if files != known:
            cache.set_fact(self.cache, _CASES, json.dumps(files))
        made: dict[str, list[str]] = {}
        for trace_id, case_id in dict.fromkeys(tuple(pair) for _, pairs in files.values() for pair in pairs):
            made.setdefault(trace_id, []).append(case_id)
        return made

    def promoted(self) -> set[str]:
        """Return the traces that anyone has made a case from, even on a branch that is not here yet."""
        return {*self.cases(), *ranking.scored(self.cache, f"{SCORE_PREFIX}case_passes")}

    def search(self, query: str) -> set[int] | None:
        """Return the traces that have the query's words and pass its filters, or None for a blank query."""
        return search(self, query)

    def listed(self, numbers: Sequence[int]) -> list[ListedTrace]:
        entries, labels = ranking.entries(self.cache, numbers), self.labels()
        ids = [entry.id for entry in entries]
        read, filings = readings.of(self.cache, ids), self.modes.filings(ids)
        found = []
        for entry in entries:
            label, reading = labels.get(entry.id, Label()), read.get(entry.id)
            filing = Filing() if label.verdict == "good" else filings.get(entry.id, Filing())
            fault = [f"{reading.model} read: {reading.fault}"] if reading and reading.fault else []
            listed = ListedTrace(
                id=entry.id,
                suspicion=entry.suspicion,
                reasons=[*fault, *entry.reasons],
                mode=filing.mode or entry.group,
                label=label.mark,
                note=label.note or None,
                started_at=entry.started_at,
                request=entry.headline,
                filed_by=filing.mode and (filing.model or "human"),
                served=reading.served if reading else None,
            )
            found.append(listed)
        return found

    def similar_good(self, trace: Trace, limit: int) -> list[Trace]:
        """Return traces with a like request that are labelled good or look it, the best match first."""
        from tracemine.triage.ranking.rank import likeness

        if not (number := ranking.numbers_of(self.cache, [trace.id]).get(trace.id)):
            return []
        good = ranking.numbers_of(self.cache, [key for key, label in self.labels().items() if label.mark == "good"])
        pool = {number, *good.values(), *ranking.nearby(self.cache, number, 1500)}
        vectors = {found.number: found.vector for batch in ranking.features(self.cache, pool) for found in batch}
        if not (ours := vectors.pop(number, None)):
            return []
        alike = dict(zip(vectors, likeness(ours, list(vectors.values())), strict=True))
        close = sorted((other for other in alike if alike[other] > 0.15), key=alike.__getitem__)[-200:]
        sound = [entry for entry in ranking.entries(self.cache, close) if entry.group is None]
        sound.sort(key=lambda entry: entry.suspicion / 2 - alike[entry.number])
        return [found for entry in sound[:limit] if (found := cache.get_trace(self.cache, entry.id))]


@contextmanager
def open_triage(project: Project) -> Iterator[Triage]:
    with open_cache(project) as traces, open_database(project.state, "history") as history:
        yield Triage(project, traces, history)


def refresh(project: Project) -> None:
    with open_triage(project) as triage:
        triage.refresh()


def most_suspicious(project: Project, query: str, limit: int) -> list[ListedTrace]:
    """Return the traces that match, or all of them for a limit of 0."""
    with open_triage(project) as triage:
        triage.refresh()
        found, most = triage.search(query), min(limit, 2**31) or None
        order = ranking.in_order(triage.cache, most if found is None else None)
        return triage.listed([number for number in order if found is None or number in found][:most])


def label(project: Project, traces: Sequence[Trace], mark: Mark | None, note: str | None = None) -> None:
    """Label the traces, and let the ranking learn from them."""
    with open_triage(project) as triage:
        if ranking.unranked(triage.cache):
            triage.refresh()
        for trace in traces:
            triage.label(trace, mark, note)
        triage.refresh()
        tally.update(triage.cache, triage.history)


def similar_good(project: Project, trace: Trace, limit: int) -> list[Trace]:
    with open_triage(project) as triage:
        triage.refresh()
        return triage.similar_good(trace, limit)


def _files_in(folder: str) -> Iterator[tuple[str, list[int]]]:
    """Yield each file with what any edit changes, even one through a link or by a copy that keeps the time."""
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        for path in (parent + os.sep + name for name in sorted(names) if name[0] != "."):
            with suppress(OSError):
                stat = os.stat(path)  # noqa: PTH116 - a Path for each of thousands costs more than the call
                yield path, [stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino, stat.st_size]


def _sources_in(path: Path) -> list[list[str]]:
    """Return the source trace and the id of each case in a file. What is wrong with a file is for lint to say."""
    from tracemine.cases.files import SUFFIXES, holds_cases, is_json, parse_cases

    with suppress(InputError):
        may_hold = (path.suffix.lower() in SUFFIXES or is_json(path)) and path.is_file()
        if may_hold and "trace_id" in (text := read_text(path)) and holds_cases(path, text):
            return [[case.source.trace_id, case.id] for case, *_ in parse_cases(text, path)[0] if case.source]
    return []
