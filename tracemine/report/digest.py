"""The week's failure modes as Markdown, to be shared outside the team's Langfuse."""

import re

from tracemine.redact import Redactor
from tracemine.report import markdown
from tracemine.report.listing import short_id, sparkline, totals
from tracemine.store import cache
from tracemine.text import excerpt
from tracemine.traces.ranking.profile import words
from tracemine.triage import Triage
from tracemine.workflows.triaging.modes import Overview


def markdown_digest(triage: Triage, overview: Overview) -> str:
    """Return the digest, with all that comes from a trace redacted."""
    days = "{:%Y-%m-%d} to {:%Y-%m-%d}".format(*overview.span) if overview.span else "no traces"
    rows = []
    for mode in overview.modes:
        redactor = Redactor(triage.project.settings.redact)
        trace = cache.get_trace(triage.cache, mode.typical.id)
        # The whole trace is redacted before its request is cut short, since half of a value is not recognised.
        messages = redactor.redact_model(trace).messages[trace.inherited :] if trace else ()
        request = next((message.content for message in messages if message.role == "user"), None)
        typical = f"{excerpt(request or '', 120)} ({short_id(mode.typical.id)})"
        counts = f"{len(mode.numbers):,}", f"{mode.confirmed:,}"
        cells = _impersonal(mode.name, redactor), *counts, sparkline(mode), ", ".join(mode.cases) or "none", typical
        rows.append(map(markdown.literal, cells))
    parts = [
        f"# Triage digest: {days}",
        " ".join(totals(overview)),
        markdown.table(("Failure mode", "Traces", "Labelled bad", "Trend", "Golden case", "Typical request"), rows),
        "The personal values that were detected have been replaced by stand-ins.",
    ]
    return "\n\n".join(parts) + "\n"


def _impersonal(name: str, redactor: Redactor) -> str:
    """Return a mode's name redacted. Its topic is one lower-case word, which may be a piece of a name or an address."""
    personal = words(" ".join(change.original for change in redactor.changes))
    return str(redactor.redact(re.sub("“(.*?)”", lambda topic: "“…”" if topic[1] in personal else topic[0], name)))
