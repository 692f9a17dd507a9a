"""Computing the ranking that the cache stores: signals for new traces, then suspicions and modes from the labels."""

import math
from collections.abc import Mapping, Sequence

from tracemine.store import labels, ranking
from tracemine.store.database import Database, transaction
from tracemine.traces.ranking.feedback import score_signals
from tracemine.traces.ranking.group import name_modes
from tracemine.traces.ranking.learn import MOST_EXAMPLES, Example, Learner
from tracemine.traces.ranking.profile import profile
from tracemine.traces.ranking.rank import rank

BATCH = 1500
"""A trace is compared with at most this many others, which keeps the work linear and the memory flat."""


def rank_new(cache: Database, numbers: Sequence[int]) -> None:
    """Find and store the signals of these traces. Each batch is kept, should the work be interrupted."""
    highest = ranking.highest_scores(cache)
    size = math.ceil(len(numbers) / math.ceil(len(numbers) / BATCH))
    for start in range(0, len(numbers), size):
        new = numbers[start : start + size]
        # A few new traces need others to be compared with, and may change what is usual among those.
        batch = [*new, *ranking.nearby(cache, new[0], (BATCH - size) // 2)] if size < BATCH / 2 else new
        profiles = {
            (number, trace.id): profile(trace, score_signals(scores, highest))
            for number, trace, scores in ranking.read_traces(cache, batch)
        }
        rows = [
            (*key, found.prior, found.cause, profiles[key].headline, found.reasons, found.vector)
            for key, found in zip(profiles, rank(list(profiles.values())), strict=True)
        ]
        with transaction(cache):
            ranking.save_findings(cache, rows)


def learn(cache: Database, history: Database, verdicts: Mapping[str, bool]) -> list[tuple[float, str | None, int]]:
    """Return every trace's suspicion, mode and number. `verdicts` says which traces are bad, oldest label first."""
    numbers = ranking.numbers_of(cache, verdicts)
    learner = Learner(_examples(cache, history, verdicts, numbers))
    suspicions: dict[int, float] = {}
    for batch in ranking.features(cache):
        ranked, priors, vectors = zip(*batch, strict=True)
        suspicions.update(zip(ranked, learner.suspicions(priors, vectors), strict=True))
    suspicions |= {number: float(verdicts[trace_id]) for trace_id, number in numbers.items()}
    # It takes a few good labels on traces like it to clear one that has a cause.
    suspects = {number for number in ranking.with_a_cause(cache) if suspicions.get(number, 0) >= 0.15}
    suspects |= {number for number, suspicion in suspicions.items() if suspicion > 0.5}
    usual = [headline for *_, headline in ranking.causes(cache, ranking.random_sample(cache, BATCH))]
    modes = name_modes(ranking.causes(cache, suspects), usual)
    return [(suspicion, modes.get(number), number) for number, suspicion in suspicions.items()]


def _examples(
    cache: Database, history: Database, verdicts: Mapping[str, bool], numbers: Mapping[str, int]
) -> list[Example]:
    newest = list(verdicts)[-MOST_EXAMPLES:]
    wanted = [numbers[trace_id] for trace_id in newest if trace_id in numbers]
    cached = {number: (prior, vector) for batch in ranking.features(cache, wanted) for number, prior, vector in batch}
    known = {at: cached.get(numbers.get(at, 0)) or labels.kept_features(history, at) for at in newest}
    return [Example(*features, verdicts[trace_id]) for trace_id, features in known.items() if features]
