"""Which traces a pull wants. The server narrows the listing where it can, and these rules have the last word."""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from itertools import islice
from typing import NamedTuple, Self

from tracemine.errors import InputError
from tracemine.models.trace import Observation, Score

EVALUATION_ENVIRONMENTS = frozenset(
    {
        "tracemine",
        "sdk-experiment",
        "langfuse-llm-as-a-judge",
        "langfuse-prompt-experiment",
        "langfuse-code-eval",
        "langfuse-evaluation",
        "langfuse-natural-language-filter",
    }
)
"""Where tests and judges leave their traces. They are not production, so they are pulled only when named."""

_COMPARISONS = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

Listed = dict[str, datetime | None]
"""Trace ids, each with a time at which it was running, where that is known."""


@dataclass(frozen=True)
class Window:
    """From `since` up to, but not including, `until`."""

    since: datetime
    until: datetime

    def __contains__(self, time: datetime) -> bool:
        return self.since <= time < self.until

    def __str__(self) -> str:
        return f"{self.since:%Y-%m-%d %H:%M} to {self.until:%Y-%m-%d %H:%M} UTC"


@dataclass(frozen=True)
class ScoreFilter:
    name: str
    comparison: str = ""
    value: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read NAME, or a comparison such as stars<3 or helpful=false."""
        found = re.fullmatch(r"([^<>=]+?)\s*(?:([<>!]=|[<>=])=*\s*([^\s=].*))?", text.strip())
        parts = found.groups("") if found else None
        if not parts or (parts[1].startswith(("<", ">")) and _number(parts[2]) is None):
            raise InputError("--score takes a name, or a comparison such as 'stars<3' or 'user-feedback=false'.")
        return cls(*parts)

    def matches(self, score: Score) -> bool:
        if score.name != self.name or not self.comparison:
            return score.name == self.name
        compare = _COMPARISONS[self.comparison]
        actual, wanted = _number(str(score.value)), _number(self.value)
        if actual is not None and wanted is not None:
            return bool(compare(actual, wanted))
        return self.comparison in ("=", "!=") and compare(str(score.value).casefold(), self.value.casefold())

    def __str__(self) -> str:
        return f"{self.name}{self.comparison}{self.value}"


@dataclass(frozen=True)
class Filters:
    name: str | None = None
    tags: tuple[str, ...] = ()
    """A trace must have them all."""
    user: str | None = None
    session: str | None = None
    environments: tuple[str, ...] = ()
    release: str | None = None
    level: str | None = None
    score: ScoreFilter | None = None
    sample: float | None = None
    """The share of traces to keep. It is drawn from the id, so every pull on every machine keeps the same ones."""

    def admits(self, trace_id: str, environment: str | None, release: str | None) -> bool:
        """Say whether a trace is worth fetching, from one of its rows. What the row leaves unset is no obstacle."""
        if self.sample and int(sha256(trace_id.encode(errors="replace")).hexdigest()[:8], 16) >= self.sample * 16**8:
            return False
        if release and self.release not in (None, release):
            return False
        if environment and self.environments:
            return environment in self.environments
        return environment not in EVALUATION_ENVIRONMENTS

    def matches(self, tree: Sequence[Observation]) -> bool:
        """Say whether a whole trace is wanted, its score aside. An attribute counts whichever row carries it."""
        roots = roots_of(tree)
        wanted = (
            (self.name, ({row.trace_name for row in tree} - {None}) or {row.name for row in roots}),
            (self.user, (row.user_id for row in tree)),
            (self.session, (row.session_id for row in tree)),
            (self.release, (row.release for row in tree)),
            (self.level, (row.level for row in tree)),
        )
        return (
            all(value is None or value in found for value, found in wanted)
            and all(any(tag in row.tags for row in tree) for tag in self.tags)
            and any(self.admits(row.trace_id, row.environment or "default", None) for row in roots)
        )

    def __str__(self) -> str:
        given = {name: " ".join(value) if isinstance(value, tuple) else value for name, value in vars(self).items()}
        return ", ".join(f"{name} {value}" for name, value in given.items() if value) or "none"


class Asked(NamedTuple):
    """What a trial put to the agent, and when."""

    start: datetime
    seconds: float
    question: str
    """The user's turns, with a blank line between them."""
    answer: str


def roots_of(tree: Sequence[Observation]) -> Sequence[Observation]:
    """Return the rows that stand for a trace: its roots, or all of them when it has none."""
    return [row for row in tree if row.is_root] or tree


def parse_time(text: str, now: datetime) -> datetime:
    """Read an age such as 7d, or an ISO date or time, which is in UTC unless it gives an offset."""
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([mhdw]|[HDW])", text.strip()):
            time = now - timedelta(**{_UNITS[age[2].lower()]: float(age[1])})
        else:
            time = now if text == "now" else datetime.fromisoformat(text.strip().upper().replace("/", "-"))
        return max(time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC), datetime.fromtimestamp(0, UTC))
    except (ValueError, OverflowError):
        raise InputError(
            f"'{text}' is not a time. Give an age such as 30m, 12h, 7d or 2w, or a date such as 2026-01-31 or "
            "2026-01-31T09:30Z."
        ) from None


def take(listed: Listed, most: int) -> Listed:
    """Remove and return the first few."""
    return {trace_id: listed.pop(trace_id) for trace_id in list(islice(listed, most))}


def _number(text: str) -> float | None:
    try:
        return float({"true": "1", "false": "0"}.get(text.lower(), text))
    except ValueError:
        return None
