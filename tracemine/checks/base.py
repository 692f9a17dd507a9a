"""What every check declares, and what it may look at."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, NamedTuple, Self, TypeVar, get_args

from tracemine import limits
from tracemine.models.conversation import Message, Reply, calls_in
from tracemine.models.run import CheckKind
from tracemine.text import as_text, decoded, excerpt

if TYPE_CHECKING:
    from tracemine.checks import Checks

T = TypeVar("T")

_WORD = re.compile(r"""[^\s"'<>()\[\]{},]+""")
_AROUND = "#.:;!?"
_LONGEST_NAME = 500


class UndecidedError(Exception):
    """The check lacks what it needs, so the trial neither passes nor fails it."""


class Check(Generic[T]):
    """One key of a case, with its value there. T is the value's type, and the docstring its help in the schema.

    Defining a subclass with a key adds that key to cases: all other code learns of it from what is declared here.
    """

    defined: ClassVar[list[type["Check[Any]"]]] = []
    value_type: ClassVar[Any]

    key: ClassVar[str]
    kind: ClassVar[CheckKind]
    default: ClassVar[Any] = ()
    holds: ClassVar[Literal["data", "json", "prose", "phrases", "calls", "tools", "agents", "labels"]] = "data"
    """How the value is typed, spell-checked and redacted. Tools, agents and labels are code, so they stay."""
    qualifies: ClassVar[bool] = False
    """It only informs other checks, and gives no verdict."""
    needs_a_run: ClassVar[bool] = False
    """A reply is not enough: the runner grades it, with the judge, the environment or the user's code."""
    needs_list_of: ClassVar[Literal["calls", "handoffs"] | None] = None
    """A pass shows nothing unless the agent has listed all of these, and no later one could mend a failure."""
    last_answer_only: ClassVar[bool] = False
    """It reads the answer that the agent ends on, and not all that it said."""
    reads_results: ClassVar[bool] = False
    """It looks at what the tools returned, so a promoted case must keep that."""
    demands: ClassVar[bool] = False
    """It fails for a lack, which a turn on another subject has too."""
    forbids: ClassVar[bool] = False
    """It fails for something that the agent did or said."""
    forbids_an_act: ClassVar[bool] = False
    """known_failing excuses it only where the counterexample does the very same."""
    forbids_an_attempt: ClassVar[bool] = False
    """Its failure is reported first, and counts even after a replay has missed."""
    blocks: ClassVar[str | None] = None
    """What the gate calls its failure, if that blocks whatever the thresholds."""
    holds_for_others: ClassVar[bool] = False
    """`scan` may apply it, as it is, to other people's traces."""

    def __init_subclass__(cls) -> None:
        if "key" in vars(cls):
            [cls.value_type] = get_args(vars(cls)["__orig_bases__"][0])
            Check.defined.append(cls)

    def __init__(self, checks: "Checks") -> None:
        self.checks = checks
        self.value: T = getattr(checks, self.key)

    @property
    def is_set(self) -> bool:
        return self.value is not self.default and self.value != ()

    @property
    def forbidden_tools(self) -> Sequence[str]:
        """The patterns of the tools that it may forbid."""
        return ()

    @property
    def limits_calls(self) -> bool:
        """Whether one more call could turn a pass into a failure."""
        return self.needs_list_of == "calls"

    def fault(self, seen: "Evidence") -> str | None:
        """Return why the reply fails, or None. Raise UndecidedError if that cannot be told."""
        raise NotImplementedError

    def offences(self, reply: Reply, breaks: Callable[..., bool]) -> Iterator[tuple[str, ...]]:
        """Yield each way in which it is broken. `breaks` tries one entry, with any fields of the reply replaced."""
        yield from ()

    def loosenings(self, new: Self) -> Iterator[str]:
        """Yield each way in which a new version asks for less. A reworded check counts, since nobody can tell."""
        if not self.is_set or self.qualifies:
            return
        if not new.is_set:
            yield f"{self.key} was removed"
        elif isinstance(self.value, tuple) and isinstance(new.value, tuple):
            lost = (item for item in self.value if not self.is_kept(item, new.value))
            yield from dict.fromkeys(f"{self.key} lost or loosened {excerpt(getattr(i, 'name', i), 50)}" for i in lost)
        # True is the least that a switch can ask.
        elif self.value != new.value and not (self.value is True and self.default is False):
            yield f"{self.key} changed"

    def is_kept(self, item: Any, new: Sequence[Any]) -> bool:
        """Tell whether a new list does the work of one item of this one."""
        return item in new

    def portable(self, origin: "Origin") -> Any:
        """Return the value without whatever names this customer, this order or this amount."""
        return self.value if self.holds_for_others else self.default


class Origin(NamedTuple):
    """Tells which values belong to the one conversation that a case came from."""

    is_particular: Callable[[Any], bool]
    """It has a digit or a stand-in."""
    is_own: Callable[[Any], bool]
    """It is particular, or the user or a tool said it."""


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
