"""Between a case's stand-ins and the real values: kept at promotion, and used in both directions when recording."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from tracemine.cases.case import Case
from tracemine.config import Project
from tracemine.models.trace import Trace
from tracemine.privacy.hits import CHUNK, essence, fold
from tracemine.privacy.known import parts_of
from tracemine.promotion.needs import ids_in
from tracemine.promotion.redacting import Redaction, among
from tracemine.redact import Change, Redactor
from tracemine.store import cache, stand_ins
from tracemine.store.database import Database, transaction
from tracemine.store.retention import open_cache
from tracemine.traces.arguments import leaves, swapped, texts_in


def remember(project: Project, case: Case, whole: Trace, redaction: Redaction) -> None:
    """Keep the values of the case's own conversation and checks. A lender's are another user's, and are not kept."""
    if not case.source:
        return
    asked = _text([redaction.real([call.args for call in case.must_call]), whole.system])
    with open_cache(project) as db, transaction(db):
        traces = [cache.get_trace(db, whole.id) or whole, *cache.get_session(db, whole)]
        texts = ((trace.id, texts_in(trace.model_dump(mode="json", exclude_defaults=True))) for trace in traces)
        left = {change.original: change for change in _settled(redaction.redactor)}
        stand_ins.clear(db, whole.id, case.id)
        for holder, text in chain(texts, [(whole.id, [asked])]) if left else ():
            stand_ins.add(db, whole.id, case.id, [(*left.pop(value), holder) for value in among(left, text)])


def _settled(redactor: Redactor) -> list[Change]:
    """Return the changes, and each value that was kept as its own stand-in, since a case lists both alike."""
    invented = {change.stand_in for change in redactor.changes}
    return [*redactor.changes, *(Change(kept, kept, "custom") for kept in redactor.stand_ins if kept not in invented)]


class Mapping:
    """What this machine knows of one case's stand-ins."""

    def __init__(self, db: Database, case: Case) -> None:
        rows = stand_ins.of(db, case.source.trace_id, case.id) if case.source else []
        changes = [Change(*row) for row in rows]
        # The same trace, promoted again on another machine, has other stand-ins.
        invented = [change for change in changes if change.stand_in != change.original]
        is_current = any(change.stand_in in case.stand_ins for change in invented or changes)
        self.changes = changes if is_current else []

    def extend(self, db: Database, case: Case, redactor: Redactor, holder: str | None) -> None:
        """Take in the values of a new result, which the agent may go on to look up."""
        known = {change.original for change in self.changes}
        new = [change for change in _settled(redactor) if change.original not in known]
        self.changes += new
        if case.source:
            source = case.source.trace_id
            stand_ins.add(db, source, case.id, ((*change, holder or source) for change in new))

    def real(self, case: Case, args: Any) -> Any:
        """Return the arguments with real values, or None if they may hold an invented one that cannot be undone."""
        if case.source and case.stand_ins and not self.changes and any(ids_in(args)):
            return None
        swaps: dict[str, str] = {}
        for original, stand_in, kind in self.changes:
            pairs = parts_of(stand_in, original) if kind == "person" else {}
            for new, old in (*pairs.items(), (stand_in.removeprefix("#"), original.removeprefix("#"))):
                swaps |= {spelt(new): spelt(old) for spelt in (str.title, str.upper, str.lower)}
        real = swapped(args, swaps | {change.stand_in: change.original for change in self.changes})
        originals = [change.original for change in self.changes]
        invented = {*case.stand_ins, *(change.stand_in for change in self.changes)}.difference(originals)
        return None if _has_part(_text(real), invented, originals) or _was_invented(case, args) else real


def _text(document: Any) -> str:
    return "\n".join(f"{key}\n{value}" for key, value in leaves(document))


def _has_part(text: str, invented: set[str], originals: Sequence[str]) -> bool:
    """Tell whether a stand-in is left, whole, in part or grouped another way."""
    parts = set(CHUNK.findall(fold(" ".join(invented)))) - set(CHUNK.findall(fold(" ".join(originals))))
    if not {part for part in parts if len(part) > 2 or part.isalpha()}.isdisjoint(CHUNK.findall(fold(text))):
        return True
    lines = [essence(line) for line in text.split("\n")]
    flats = [flat[-7:] if flat.isdecimal() else flat for flat in map(essence, invented)]
    return any(flat in lines or (len(flat) > 4 and any(flat in line for line in lines)) for flat in flats if flat)


def _was_invented(case: Case, args: Any) -> bool:
    """Tell whether an id is known only from a result that a model made up."""
    made_up = _text([recording.result for recording in case.tools if recording.invented])
    rest = case.model_copy(update={"tools": tuple(recording for recording in case.tools if not recording.invented)})
    return any(value in made_up and value not in rest.model_dump_json() for _, value in ids_in(args))
