"""Importing export files into the trace cache."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.export import extractor, open_cache
from tracemine.langfuse_api.export_files import BadRow, files_in, read_file
from tracemine.langfuse_api.ids import is_trial_trace
from tracemine.limits import MB, TRACE_BYTES
from tracemine.models.trace import Observation, Score
from tracemine.store import cache
from tracemine.store.database import Database, transaction

_BATCH_BYTES = 8 * MB
_ROW_OVERHEAD = 2000
_PROBLEMS_KEPT = 20


@dataclass
class Imported:
    traces: set[str] = field(default_factory=set)
    changed: set[str] = field(default_factory=set)
    """The traces that were not in the cache, or differed from it."""
    trials: set[str] = field(default_factory=set)
    """Traces of tracemine's own runs, which are left out."""
    observations: int = 0
    scores: int = 0
    bad_rows: int = 0
    problems: list[str] = field(default_factory=list)
    """The first of the bad rows, each as file:line: reason."""

    def reject(self, problem: BadRow | InputError) -> None:
        self.bad_rows += 1
        # A fault that ends a file is the one that must not be crowded out.
        if len(self.problems) < _PROBLEMS_KEPT or not (isinstance(problem, BadRow) and problem.line):
            self.problems.append(str(problem))


def import_files(project: Project, paths: Sequence[Path]) -> Imported:
    """Save every readable row of these files and folders, a batch at a time. `-` is standard input."""
    files = [file for path in paths for file in files_in(path)]
    imported = Imported()
    with open_cache(project) as db:
        for trees, scores in _batches(files, imported):
            with transaction(db):
                cache.save_scores(db, scores)
                _save(db, extractor(project), trees, imported)
            imported.scores += len({(score.trace_id, score.id) for score in scores})
    return imported


def _batches(files: list[Path], imported: Imported) -> Iterator[tuple[dict[str, list[Observation]], list[Score]]]:
    trees: dict[str, list[Observation]] = defaultdict(list)
    scores: list[Score] = []
    size, current = 0, None
    for file in files:
        empty = True
        for row in read_file(file):
            empty = False
            if isinstance(row, BadRow):
                imported.reject(row)
                continue
            if is_trial_trace(row.trace_id):
                imported.trials.add(row.trace_id)
                continue
            # A batch ends between traces where it can, because a trace that is split is extracted again.
            if size > (TRACE_BYTES if row.trace_id == current else _BATCH_BYTES):
                yield trees, scores
                trees, scores, size = defaultdict(list), [], 0
            current, size = row.trace_id, size + _ROW_OVERHEAD
            if isinstance(row, Score):
                scores.append(row)
            else:
                trees[row.trace_id].append(row)
                size += len(row.input or "") + len(row.output or "") + len(str(row.metadata or ""))
        if empty and len(files) == 1:
            imported.reject(BadRow(file, None, "it holds no rows"))
    yield trees, scores


def _save(db: Database, extract: cache.Extract, trees: dict[str, list[Observation]], imported: Imported) -> None:
    """Save the traces together, which is quicker. If one is refused, save each alone."""
    try:
        imported.changed.update(cache.save(db, (row for tree in trees.values() for row in tree), (), extract))
    except InputError as error:
        if len(trees) == 1:
            imported.reject(error)
        else:
            for trace_id, tree in trees.items():
                _save(db, extract, {trace_id: tree}, imported)
    else:
        imported.traces.update(trees)
        imported.observations += sum(len({row.id for row in tree}) for tree in trees.values())
