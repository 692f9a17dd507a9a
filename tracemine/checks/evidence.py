"""What a check may look at, and how it searches that without hanging the run."""

import re
import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tracemine import limits
from tracemine.models.conversation import Message, Reply, calls_in
from tracemine.text import as_text, decoded

_WORD = re.compile(r"""[^\s"'<>()\[\]{},]+""")
_AROUND = "#.:;!?"
_LONGEST_NAME = 500


class UndecidedError(Exception):
    """The check lacks what it needs, so the trial neither passes nor fails it."""


class Evidence(NamedTuple):
    reply: Reply
    given: Sequence[Message]
    """The conversation that the agent was given."""
    state: Any = None
    known: Collection[str] = ()
    """Names that are real, and so no misspelling of the agent's."""

    @property
    def answer(self) -> str:
        return self.reply.output or ""

    def told(self) -> "Told":
        """Return all that the agent had been told before its first call."""
        results = (call.result for call in calls_in(self.given))
        return Told(self.state, *(message.content for message in self.given), *results)


class Told:
    """Text in which an id or a source must stand whole, and not as part of a longer run of letters and digits."""

    def __init__(self, *values: Any) -> None:
        self._texts: list[str] = []
        self._words: set[str] = set()
        self.add(*values)

    def add(self, *values: Any) -> None:
        text = "\n".join(as_text(decoded(value)) for value in values if value is not None)
        self._texts.append(text.replace("\\n", " ").casefold())
        self._words.update(word.strip(_AROUND) for word in _WORD.findall(self._texts[-1]))

    def has(self, name: str, *, any_punctuation: bool = False) -> bool:
        name = name.casefold()
        # Nearly every name is a word by itself, which spares a search of the whole text for each.
        if (name.strip(_AROUND) if any_punctuation else name) in self._words:
            return True
        text = "\n".join(self._texts)
        if len(name) > _LONGEST_NAME:
            return name in text
        pattern = r"[\W_]{0,3}".join(filter(str.isalnum, name)) if any_punctuation else re.escape(name)
        return is_found(rf"(?<![a-z0-9]){pattern}(?![a-z0-9])", text)


def is_found(pattern: str, text: str, deadline: float | None = None) -> bool:
    """Search within the time limit, or by a deadline that several searches share."""
    # Unlike re, regex can give up on a pattern that backtracks without end.
    import regex

    seconds = limits.SEARCH_SECONDS if deadline is None else max(deadline - time.monotonic(), 0)
    try:
        return regex.search(pattern, text, timeout=seconds) is not None
    except (TimeoutError, MemoryError):
        raise UndecidedError(
            f"a pattern took over {limits.SEARCH_SECONDS} s to search for; drop any leading .* or nested repeat"
        ) from None
    except regex.error as error:
        raise UndecidedError(f"a pattern cannot be searched for: {error}") from None
