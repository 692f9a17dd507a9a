"""How a request or an answer is chosen: each text that could be it gathers evidence, and the weightiest wins.

A text that shows in several places is one candidate, so agreement adds up. Within one kind of evidence only the
strongest counts, so that a state which every step repeats gains nothing by it.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from tracemine.traces.extraction.dialects.plain import Leaf, leaves
from tracemine.traces.extraction.tree import Step

STEPS_READ = 8
_LEAVES_READ, _LEAVES_KEPT = 300, 30
_MARGIN = 1.5
"""A winner that leads by less is a guess."""
_PLACEHOLDER = re.compile(
    r"\W*[\[<(][^\]>)]{0,40}(?:redacted|masked|omitted|hidden|removed|truncated|stream\w*|\d+ (?:char|byte)\w*)"
    r"[^\]>)]{0,40}[\]>)]\W*|\W*(?:redacted|masked)\W*|\*{3,}",
    re.IGNORECASE,
)
_INSTRUMENTS = re.compile(r"attributes(?!.*inputs$)|resourceAttributes|scope|ls_|langgraph_")
_CUT_MARK = re.compile(r"(?:\.\.\.|…)(?: ?[\[(<][\w +]{3,30}[\])>])?$| ?[\[(<]\W*truncated[\w .]*[\])>]$")


@dataclass(slots=True)
class Candidate:
    text: str
    step: Step
    path: str
    """Where it has its strongest place, such as output.answer."""
    marks: dict[str, float] = field(default_factory=dict)
    is_guess: bool = False

    @property
    def weight(self) -> float:
        return sum(self.marks.values())

    def mark(self, **marks: float) -> None:
        for kind, weight in marks.items():
            self.marks[kind] = max(weight, self.marks.get(kind, weight))


class Candidates:
    def __init__(self, field_weight: Callable[[Leaf], float]) -> None:
        self._field_weight = field_weight
        self._by_text: dict[str, Candidate] = {}

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self._by_text.values())

    def get(self, text: str) -> Candidate | None:
        return self._by_text.get(text.strip())

    def add(self, text: str, step: Step, path: str, **marks: float) -> None:
        if (key := text.strip()) and not _PLACEHOLDER.fullmatch(key):
            known = self._by_text.setdefault(key, Candidate(text, step, path))
            if marks.get("place", 0) > known.marks.get("place", 0):
                known.text, known.step, known.path = text, step, path
            known.mark(**marks)

    def add_all(self, found: list[Leaf], step: Step, side: str, share: float) -> None:
        """A place weighs the share of its step, times the weight of the field within it."""
        for leaf in found:
            self.add(leaf.text, step, side + leaf.path, place=share * self._field_weight(leaf))

    def mend(self, templates: Collection[str] = ()) -> None:
        """Give the evidence for a preview to the text that it was cut from. With no such text, it is a guess."""
        for key, cut in list(self._by_text.items()):
            start = key[:-50] + _CUT_MARK.sub("", key[-50:]).rstrip()
            is_marked, is_round = start != key or "preview" in cut.path.lower(), len(cut.text) % 50 == 0
            if "author" in cut.marks or len(start) <= (10 if is_marked else 40):
                continue
            # A text that only ends sooner, between two words, may have had a note taken off or put on.
            wholes = [t for t in self._by_text if t.startswith(start) and t != key and t not in templates]
            if wholes := [t for t in wholes if is_marked or is_round or t[len(start) :][:1].isalnum()]:
                self._by_text[min(wholes, key=len)].mark(**self._by_text.pop(key).marks)
            else:
                length = len(start if start != key else cut.text)
                cut.is_guess = length % (20 if is_marked else 100) == 0 and start[-1] not in ".!?"

    def best(self, sure: float) -> Candidate | None:
        """Return the weightiest, as a guess if it weighs less than `sure` or another text comes close."""
        if not (ranked := sorted(self, key=lambda candidate: -candidate.weight)):
            return None
        best, *others = ranked
        rivals = (other for other in others if other.text.strip() not in best.text)
        best.is_guess |= best.weight < sure or any(best.weight - rival.weight < _MARGIN for rival in islice(rivals, 1))
        return best


def texts_in(value: Any, words: tuple[str, ...], depth: int = 5) -> list[Leaf]:
    """Return the strings in a value that are most worth weighing."""
    found = list(islice(leaves(value, words, depth=depth), _LEAVES_READ)) if value else []
    return found if len(found) <= _LEAVES_KEPT else sorted(found, key=lambda x: (x.is_listed, -x.rank))[:_LEAVES_KEPT]


def noted(step: Step, words: tuple[str, ...]) -> list[Leaf]:
    """Return the strings in a step's metadata that the application put there, and not its instrumentation."""
    metadata = step.row.metadata if isinstance(step.row.metadata, dict) else {}
    return texts_in({key: value for key, value in metadata.items() if not _INSTRUMENTS.match(key)}, words, depth=3)
