"""Filing traces under the team's failure modes, and offering the nearest."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from math import log, sqrt
from typing import TYPE_CHECKING

from tracemine.errors import InputError
from tracemine.models.trace import Trace
from tracemine.store import cache, ranking, readings, tally
from tracemine.store.database import transaction
from tracemine.store.labels import Label
from tracemine.store.tally import Filing
from tracemine.triage.modes.catalogue import Catalogue

if TYPE_CHECKING:
    from tracemine.triage.labelling import Triage

_MOST_EXAMPLES = 50
"""How many of a mode's traces say what it is like."""
_STEM = 5


class Modes:
    def __init__(self, triage: "Triage") -> None:
        self.triage = triage
        self._from_the_team = tally.take_team_filings(triage.cache, triage.history)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.triage.project)

    def filings(self, trace_ids: Collection[str]) -> dict[str, Filing]:
        """Return the filings that these traces have, with each mode under its present name."""
        held = tally.filings(self.triage.history, trace_ids)
        return {key: self.renamed(filing) for key in trace_ids if (filing := held.get(tally.key_of(key)))}

    def held(self, trace_id: str) -> Filing:
        """Return a filing as it is stored, even under a mode that modes.yaml lacks."""
        return tally.filings(self.triage.history, [trace_id]).get(tally.key_of(trace_id), Filing())

    def renamed(self, filing: Filing) -> Filing:
        name = self.catalogue.current(filing.mode)
        if filing.mode and not name:
            return Filing(None, filing.model, ())
        offered = filing.offered and tuple(filter(None, map(self.catalogue.current, filing.offered)))
        return Filing(name, filing.model, offered)

    def undecided(self, filing: Filing) -> list[str]:
        """Return the modes that a failure may belong to, since they did not exist when it was filed."""
        possible = self.catalogue.children(filing.mode) if filing.mode else self.catalogue
        return [] if filing.offered is None else [name for name in possible if name not in filing.offered]

    def failures(self) -> dict[str, Filing]:
        """Return each cached trace that a person found bad or, failing a label, a model did; with its filing."""
        db = self.triage.cache
        bad = {trace_id: not served for trace_id, served in readings.served(db).items()}
        labels = self.triage.labels()
        filings = self.filings(cache.among(db, {*bad, *labels, *self._from_the_team}))
        bad |= {trace_id: True for trace_id, filing in filings.items() if filing.mode}
        bad |= {trace_id: label.verdict == "bad" for trace_id, label in labels.items() if label.verdict}
        return {key: filings.get(key, Filing()) for key in cache.among(db, filter(bad.__getitem__, bad))}

    def open_to_a_model(self) -> dict[str, Filing]:
        """Return the failures that no person has filed, here or under a mode that a teammate has yet to commit."""
        return {key: filing for key, filing in self.failures().items() if not self.held(key).is_a_persons}

    def members(self) -> dict[str, list[str]]:
        """Return the cached traces of each mode."""
        found: dict[str, list[str]] = {name: [] for name in self.catalogue}
        for trace_id, filing in self.failures().items() if found else ():
            if filing.mode:
                found[filing.mode].append(trace_id)
        return found

    def file(self, trace: Trace, name: str | None, model: str | None = None) -> None:
        """File a trace under a mode, or under none of them. A person who files one has found it bad."""
        with transaction(self.triage.history):
            if name and not model and self.triage.labels().get(trace.id, Label()).verdict != "bad":
                self.triage.label(trace, "bad")
            self.save(trace, Filing(name, model, tuple(self.catalogue)))

    def save(self, trace: Trace, filing: Filing) -> None:
        """Store a filing, and queue for Langfuse what it changes."""
        from tracemine.delivery.queueing import queue_mode

        history, project, before = self.triage.history, self.triage.project, self.held(trace.id)
        with transaction(history):
            if before.mode and (not filing.mode or before.is_a_persons != filing.is_a_persons):
                queue_mode(history, project, trace, None, before.model)
            if filing.mode:
                queue_mode(history, project, trace, filing.mode, filing.model)
            # Saved second, so that it is no older than its own copy when a pull brings that back.
            tally.save_filing(history, trace.id, filing)

    def description(self, trace_id: str) -> str:
        """Return what went wrong in a trace, in a person's words or else a model's. It is not redacted."""
        label = self.triage.labels().get(trace_id)
        reading = readings.of(self.triage.cache, [trace_id]).get(trace_id)
        return (label.note if label else "") or (reading.cause if reading else "")

    def make(self, name: str, sentence: str, traces: Sequence[Trace]) -> str:
        """Add a mode, and return its name. Its sentence is by default what was noted of the first of these traces."""
        sentence = sentence or next(filter(None, (self.description(trace.id) for trace in traces)), "")
        if traces and not (sentence := sentence or name):
            raise InputError("The trace has no note to make a mode from. Give the mode a name.")
        earlier = [turn for trace in traces for turn in cache.get_session(self.triage.cache, trace)]
        return self.catalogue.add(name, sentence, *traces, *earlier)

    def split(self, old: str, name: str, sentence: str, traces: Sequence[Trace]) -> str:
        """Add a mode for part of another, and move these traces to it. What people filed and did not move stays."""
        old = self.catalogue.find(old)
        name = self.catalogue.add(name, sentence, *traces, *self.examples(old), split_from=old)
        with transaction(self.triage.history):
            for trace_id, filing in self.failures().items():
                if filing.mode == old and filing.is_a_persons:
                    tally.save_filing(self.triage.history, trace_id, filing._replace(offered=tuple(self.catalogue)))
            for trace in traces:
                self.file(trace, name)
        return name

    def rename(self, old: str, new: str, sentence: str = "") -> str:
        return self.catalogue.rename(old, new, sentence, *self.examples(self.catalogue.find(old)))

    def examples(self, name: str) -> list[Trace]:
        found = (cache.get_trace(self.triage.cache, key) for key in self.members()[name][:_MOST_EXAMPLES])
        return list(filter(None, found))

    def nearest(self, trace_ids: Collection[str]) -> dict[str, list[tuple[str, float]]]:
        """Return for each trace every mode with its likeness from 0 to 1, the nearest first. No model is asked."""
        members = {name: ids[:_MOST_EXAMPLES] for name, ids in self.members().items()}
        terms = self._terms({*trace_ids, *(trace_id for ids in members.values() for trace_id in ids)})
        bags = {}
        for name, ids in members.items():
            shared = Counter(term for trace_id in ids for term in terms[trace_id])
            bag = {term: times / len(ids) for term, times in shared.items()}
            bags[name] = bag | dict.fromkeys(_stems(f"{name} {self.catalogue[name].sentence}"), 1.0)
        spread = Counter(term for bag in bags.values() for term in bag)

        def unit(bag: dict[str, float]) -> dict[str, float]:
            weighed = {term: share * log((len(bags) + 1) / (spread[term] or 1)) for term, share in bag.items()}
            length = sqrt(sum(weight**2 for weight in weighed.values())) or 1
            return {term: weight / length for term, weight in weighed.items()}

        modes, found = {name: unit(bag) for name, bag in bags.items()}, {}
        for trace_id in trace_ids:
            own = unit(dict.fromkeys(terms[trace_id], 1.0))
            alike = {name: sum(own[term] * mode.get(term, 0) for term in own) for name, mode in modes.items()}
            found[trace_id] = sorted(alike.items(), key=lambda pair: -pair[1])
        return found

    def _terms(self, trace_ids: Collection[str]) -> dict[str, set[str]]:
        db, labels = self.triage.cache, self.triage.labels()
        texts = {trace_id: [labels[trace_id].note] if trace_id in labels else [] for trace_id in trace_ids}
        for trace_id, reading in readings.of(db, trace_ids).items():
            texts[trace_id].append(reading.cause)
        for entry in ranking.entries(db, list(ranking.numbers_of(db, trace_ids).values())):
            texts[entry.id] += [entry.group or "", entry.headline, *entry.reasons[:2]]
        return {trace_id: _stems(" ".join(parts)) for trace_id, parts in texts.items()}


def _stems(text: str) -> set[str]:
    from tracemine.traces.phrases import words

    return {word[:_STEM] for word in words(text.replace("_", " ")) if len(word) > 3 or not word.isascii()}
