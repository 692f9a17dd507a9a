"""Starting a promotion from what `tracemine read` found."""

from dataclasses import replace

from tracemine.promotion.subject import Options, Subject
from tracemine.promotion.typed_checks import checks_of
from tracemine.store import readings
from tracemine.store.retention import open_cache


def from_reading(promotion: Subject, options: Options) -> Options:
    """Return the options with the wrong turn and its rubric, unless the person gave a check or another turn."""
    trace = promotion.trace
    with open_cache(promotion.project) as db:
        reading = readings.of(db, [trace.id]).get(trace.id)
    if options.good or options.checks.named_checks or not (reading and reading.rubric):
        return options
    turn = options.turn
    if reading.step and reading.step <= len(trace.steps):
        message, _ = trace.steps[reading.step - 1]
        turn = sum(start <= message for start in trace.turn_starts) or None
    if options.turn not in (None, turn):
        return options
    return replace(options, turn=turn, checks=checks_of({"rubric": reading.rubric}))
