"""Results for the calls that a fixed agent makes and the bad trace never did, borrowed from traces that made them."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from random import Random
from typing import Any, NamedTuple

from tracemine.agents.recordings import serves
from tracemine.cases.case import Recording
from tracemine.checks.matching import is_subset, name_matches
from tracemine.checks.trajectory import RequiredCall, fits
from tracemine.models.conversation import ToolCall, calls_in
from tracemine.models.trace import Trace
from tracemine.privacy.hits import words
from tracemine.promotion.needs import Id, ids_in, is_among
from tracemine.promotion.recording import stable, tokens
from tracemine.text import as_text, decoded
from tracemine.traces.arguments import is_prose, leaves, names_a_page_size, names_an_id, spaced, swapped, words_in
from tracemine.traces.phrases import is_write
from tracemine.traces.turns import Cut

PLACEHOLDER = {"ok": True}


class Loan(NamedTuple):
    recordings: list[Recording]
    """The lookups that led to the required call, then that call."""
    lender: Trace | None
    """None when no trace made the call, and its result is the placeholder."""


def is_recorded(want: RequiredCall, recorded: Sequence[Recording]) -> bool:
    """Tell whether an agent that makes the required call would be served a result."""
    wanted = want.args or {}
    return want.times == 0 or any(
        name_matches(want.name, recording.name)
        and not recording.error
        and (is_subset(recording.args or {}, wanted) or is_subset(wanted, recording.args))
        for recording in recorded
    )


class Borrower(NamedTuple):
    """Finds results for one required call, with this conversation's ids in them."""

    want: RequiredCall
    cut: Cut
    ours: Trace
    others: Sequence[Trace]

    def loan(self, recorded: Sequence[Recording]) -> Loan:
        """Return a result for the call from the trace that fits it best."""
        want = self.want
        match = stable(want.args or {}) or None
        if not (offer := _best_offer(want, [self.ours, *self.others])):
            return Loan([] if "*" in want.name else [Recording(name=want.name, args=match, result=PLACEHOLDER)], None)
        lender, call = offer
        lookups = _lookups_before(call, lender, recorded)
        lending = _Lending(self, lender, self._swaps(lender, lookups, call))
        lent, result = lending.lookups(lookups), lending.result(call)
        if isinstance(result, dict):
            result |= {key: value for key, value in (match or {}).items() if _are_scalars(result.get(key), value)}
        if not is_write(call.name) and not any(ids_in(match)):
            ids = {key: value for key, value in lending.args(call)[0].items() if any(ids_in({key: value}))}
            match = ids | (match or {}) or None
        return Loan([*lent, Recording(name=call.name, args=match, result=result)], lender)

    def leads(self, lacking: Id, holders: Sequence[Trace], recorded: Sequence[Recording]) -> Iterator[Loan]:
        """Yield lookups that may tell the agent an id: those that really gave it, then those that gave one like it."""
        key, value = lacking
        for lender in (lender for lender in holders if lender.id != self.ours.id):
            for call in filter(_is_lookup, calls_in(lender.messages)):
                is_new = not any(serves(recording, call.name, decoded(call.args)) for recording in recorded)
                if is_new and value in as_text(call.result) and value not in as_text(call.args):
                    yield Loan(_Lending(self, lender, {}).lookups([call]), lender)
        for lender in (lender for lender in self.others if lender.id != self.ours.id):
            if offer := _best_offer(self.want, [lender]):
                lookups = _lookups_before(offer[1], lender, recorded)
                found = as_text([lookup.result for lookup in lookups])
                if any(name == key and theirs in found for name, theirs in ids_in(offer[1].args)):
                    yield Loan(_Lending(self, lender, self._swaps(lender, lookups, offer[1])).lookups(lookups), lender)

    def _swaps(self, lender: Trace, lookups: Sequence[ToolCall], call: ToolCall) -> dict[str, str]:
        # This conversation's own calls have its ids already, but for those that the check names.
        is_ours = lender.messages[: len(self.cut.given)] == self.cut.given
        swaps = _swaps([*lookups, call], dict(leaves(self.want.args)), None if is_ours else self.cut)
        required = defaultdict(list)
        for key, value in dict.fromkeys(ids_in(self.want.args)):
            required[key].append(value)
        return swaps | {old: required[key].pop(0) for key, old in dict.fromkeys(ids_in(call.args)) if required[key]}


class _Lending:
    """One trace's calls, as this conversation may see them."""

    def __init__(self, borrower: Borrower, lender: Trace, swaps: dict[str, str]) -> None:
        want, _, ours, others = borrower
        self._swaps, self._heard = swaps, _heard(lender)
        self._outliner = None if lender.id == ours.id else Outliner(ours, want.args, lender, others)

    def result(self, call: ToolCall) -> Any:
        result = swapped(decoded(call.result), self._swaps)
        return self._outliner.outline(call, result) if self._outliner else result

    def args(self, call: ToolCall) -> tuple[dict[str, Any], bool]:
        """Return the arguments that may be lent, and whether they are all that identify the call."""
        given = stable(args, self._heard) if isinstance(args := decoded(call.args), dict) else {}
        asked = {k: swapped(v, self._swaps) for k, v in given.items() if not (type(v) is bool or names_a_page_size(k))}
        lent = self._outliner.arguments(asked) if self._outliner else asked
        return lent, lent.keys() == asked.keys()

    def lookups(self, calls: Sequence[ToolCall]) -> list[Recording]:
        """Leave out a search for what only the lender wanted, which answers nothing that is asked here."""
        return [
            Recording(name=call.name, args=args or None, result=self.result(call))
            for call in calls
            for args, is_whole in [self.args(call)]
            if is_whole
        ]


def usual_ids(want: RequiredCall, traces: Sequence[Trace]) -> list[Id]:
    """Return the ids that a real call to the tool took from its conversation."""
    if not (offer := _best_offer(want, traces)) or not isinstance(args := decoded(offer[1].args), dict):
        return []
    heard = _heard(offer[0], before=offer[1])
    return [(key, value) for key, value in ids_in(args) if key in args and is_among(value, heard)]


def _heard(trace: Trace, before: ToolCall | None = None) -> set[str]:
    calls = takewhile(lambda call: call is not before, calls_in(trace.messages))
    return tokens([[said.content for said in trace.messages if said.role == "user"], [call.result for call in calls]])


def _best_offer(want: RequiredCall, lenders: Iterable[Trace]) -> tuple[Trace, ToolCall] | None:
    """Return the first successful call with the required arguments, or else the first of that tool."""
    second_best = None
    for lender in lenders:
        for call in calls_in(lender.messages):
            if name_matches(want.name, call.name) and not call.error:
                if fits(want, call):
                    return lender, call
                second_best = second_best or (lender, call)
    return second_best


def _lookups_before(call: ToolCall, lender: Trace, recorded: Sequence[Recording]) -> list[ToolCall]:
    """Return one earlier lookup for each tool: the latest about the same thing as the call, or else the latest."""
    earlier = takewhile(lambda other: other is not call, calls_in(lender.messages))
    skip = {call.name, *(recording.name for recording in recorded)}
    lookups = [other for other in earlier if _is_lookup(other) and other.name not in skip]
    subjects = set(leaves(call.args))
    related = [lookup for lookup in lookups if subjects & set(leaves(lookup.args))]
    return list({lookup.name: lookup for lookup in (*lookups, *related)}.values())


def _is_lookup(call: ToolCall) -> bool:
    return not (call.error or is_write(call.name))


def _are_scalars(*values: Any) -> bool:
    return all(isinstance(value, str | int | float) for value in values)


def _swaps(calls: Sequence[ToolCall], required: dict[str, Any], cut: Cut | None) -> dict[str, str]:
    """Map the lender's ids to those that stand under the same keys here, or that the user typed in the same shape."""
    ours = [call for call in (*calls_in(cut.given), *cut.reply.tool_calls) if not call.error] if cut else []
    known = dict(leaves([[call.result for call in ours], [call.args for call in ours]])) | required
    typed = "\n".join(message.content or "" for message in cut.given[::-1] if message.role == "user") if cut else ""
    # One value for each key, and the required call's own last, so that two of the lender's ids never become one.
    asked = dict(leaves([call.args for call in calls]))
    theirs = dict(leaves([call.result for call in calls])) | asked
    swaps = {str(value): str(known[key]) for key, value in theirs.items() if key in known and names_an_id(key)}
    for key, value in asked.items():
        if key not in known and (found := _same_shape(str(value), typed)):
            swaps[str(value)] = found
    return swaps


def _same_shape(value: str, text: str) -> str | None:
    if "@" in value:
        return next((word for word in words_in(text) if "@" in word), None)
    if not 4 <= len(value) <= 64 or not re.search(r"\d", value):
        return None
    shape = "".join(r"\d" if char.isdigit() else "[A-Za-z]" if char.isalpha() else re.escape(char) for char in value)
    # The words in an id such as ada_king_4471 are of any length.
    wordy = re.sub(r"(?:\[A-Za-z\]){2,}(?=_|\\[-.])", "[A-Za-z]+", shape)
    found = re.search(rf"(?<!\w){shape}(?!\w)", text) or re.search(rf"(?<!\w){wordy}(?!\w)", text)
    return found.group() if found else None


# The redactor finds names and numbers, but not a diagnosis or a story. So a value goes unless it is known to be safe.

WITHHELD = "[withheld]"

_SEVERAL = 2
"""So many users besides the lender must have a value for it to be nobody's."""
_FIELD = re.compile(r"(?!.*\d{3})(?=.*[a-z])[A-Za-z_$@][\w-]{0,39}", re.ASCII)
_CODE = re.compile(r"[#\w.:-]{1,64}", re.ASCII)
_LOOKS_LIKE_AN_ID = re.compile(r"(?=.*\d{3}|.*[A-Z]\d|.*\d[A-Z])[#\w-]{5,64}", re.ASCII)
_DAY = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.+Z-]*)?")
_NUMBER = re.compile(r"[$€£₪]?-?\d+(?:[.,:]\d+)*")
_SENSITIVE = re.compile(
    r"diagnos|condition|symptom|allerg|medic|prescri|drug|health|disab|pregnan|therap|treatment|\bhiv\b|\bicd|\blabs?\b"
    r"|religio|ethnic|\brace\b|\bsex|gender|orientation|marital|politic|citizen|immigra|crimin|salary|income|debt"
)
_OPEN_ENDED = re.compile(r"\b(?:tags|flags|labels|notes|comments|segments|interests|groups)$")
_PROGRESS = words("""
    ok success successful succeeded done complete completed confirmed created updated deleted cancelled canceled
    pending processing processed queued scheduled booked reserved accepted approved sent shipped delivered returned
    refunded paid issued open closed resolved active available found valid eligible refundable exists verified""")
_OF_A_TRANSACTION = words("""
    is was has can order refund payment booking reservation ticket request shipment shipping delivery return exchange
    flight transaction subscription account appointment in stock status state result outcome""")
_SUMS = words("amount price total subtotal charge cost fee tax refund refunded fare quantity qty count")
_OF_A_SUM = _SUMS | _OF_A_TRANSACTION | words("unit item line grand net gross due paid cent usd eur gbp base nonfree")

Path = tuple[str, ...]


class Outliner:
    def __init__(self, ours: Trace, required: Any, lender: Trace, others: Sequence[Trace]) -> None:
        said = [[one.content, [[call.args, call.result] for call in one.tool_calls]] for one in ours.messages]
        self._held = "\n".join(f"{key}\n{value}" for key, value in leaves([said, required])).casefold()
        self._today = f"{ours.started_at:%Y-%m-%d}"
        # Traces may name no user, or a new one each time. One that asks after the same id is about the same person.
        theirs = _ids(lender)
        strangers = ((other, _ids(other)) for other in others if _user(other) != _user(lender))
        self._others = [(other, min(ids, default=None)) for other, ids in strangers if theirs.isdisjoint(ids)]
        self._codes: dict[str, str] = {}
        # Seeded by nothing of the lender's, so that a preview stays the same and nothing can be worked back.
        self._random = Random(ours.id)

    def outline(self, call: ToolCall, result: Any) -> Any:
        """Return the result of one of the lender's calls with the same keys, types and nesting."""
        # What get_diagnosis returns is sensitive under any key, however many others share it.
        is_telling = _SENSITIVE.search(spaced(call.name)) and not is_write(call.name)
        return self._outlined(result, (), {} if is_telling else self._holders(call))

    def arguments(self, args: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments that this conversation holds, and for any other id the one that `outline` gives it."""
        kept = {}
        for key, value in args.items():
            if _are_scalars(value) and self._holds(str(value)):
                kept[key] = value
            elif _are_scalars(value) and any(ids_in({key: value})):
                kept[key] = self._invented(key, value)
        return kept

    def _holders(self, lent: ToolCall) -> dict[tuple[Path, Any], int]:
        """Count the other users whose results have each key and value. Two who looked up one record count once."""
        seen: defaultdict[tuple[Path, Any], set[tuple[str, str]]] = defaultdict(set)
        for other, about in self._others:
            for call in calls_in(other.messages):
                if call.name == lent.name and not call.error and (call.args != lent.args or not call.args):
                    # With no arguments and no user's id, these may all be one person's.
                    subject = about or (as_text(call.args) if call.args else other.user_id or "")
                    for part in _parts(call.result, ()):
                        seen[part].add((_user(other), subject))
        return {part: min(map(len, map(set, zip(*pairs, strict=True)))) for part, pairs in seen.items()}

    def _outlined(self, value: Any, path: Path, holders: dict[tuple[Path, Any], int]) -> Any:
        if (inner := decoded(value)) is not value:
            return as_text(self._outlined(inner, path, holders))
        if isinstance(value, list):
            return [self._outlined(item, path, holders) for item in value]
        is_sensitive = bool(_SENSITIVE.search(" ".join(map(spaced, path))))
        if isinstance(value, dict):
            outlined = {}
            for place, (key, item) in enumerate(value.items(), 1):
                # Where others have such an object and none has this key, the key is data.
                is_usual = holders.get((path, dict), 0) < _SEVERAL or ((*path, key), None) in holders
                is_field = _is_field(path, key) and is_usual and not is_sensitive
                is_common = not is_sensitive and not is_prose(key) and holders.get(((*path, key), None), 0) >= _SEVERAL
                name = key
                if not (is_field or is_common or self._holds(key)):
                    name = self._code(key) if _LOOKS_LIKE_AN_ID.fullmatch(key) else f"withheld_{place}"
                outlined[name] = self._outlined(item, (*path, _step(key)), holders)
            return outlined
        if value in (None, ""):
            return value
        if is_sensitive:
            return WITHHELD if isinstance(value, str) else type(value)()
        if isinstance(value, str) and self._holds(value):
            return value
        is_common = holders.get((path, value), 0) >= _SEVERAL and not is_prose(str(value))
        return value if is_common or _is_harmless(path, value) else self._invented(path[-1] if path else "", value)

    def _holds(self, text: str) -> bool:
        text = text.casefold()
        return text in self._held and bool(re.search(rf"(?<!\w){re.escape(text)}(?!\w)", self._held))

    def _invented(self, key: str, value: Any) -> Any:
        """Return a value of the same type, in a form that an agent can still parse and pass on."""
        is_id = names_an_id(key) or spaced(key).endswith(("ids", "number", "reference", "code"))
        if not isinstance(value, str):
            if is_id and type(value) is int:
                return value if self._holds(str(value)) else int(self._code(str(value)))
            return type(value)()
        if day := _DAY.fullmatch(value):
            # The redactor replaces a birth date wherever it recurs, so it must not be today's.
            date = "1970-01-01" if re.search("birth|born|dob", key.lower()) else self._today
            return date + re.sub(r"\d", "0", day[1] or "")
        if re.fullmatch(r"\S+@\S+", value):
            return "withheld@example.com"
        if (_CODE if is_id else _LOOKS_LIKE_AN_ID).fullmatch(value):
            return self._code(value)
        return re.sub(r"\d", "0", value) if _NUMBER.fullmatch(value) else WITHHELD

    def _code(self, code: str) -> str:
        """Return an id of the same shape, the same one each time. A word of it stays if this conversation has it."""

        def drawn(run: re.Match[str]) -> str:
            if run[0].isalpha() and self._holds_word(run[0]):
                return run[0]
            pool = "123456789" if run[0].isdecimal() else "abcdef" if run[0].islower() else string.ascii_uppercase[:6]
            return "".join(self._random.choices(pool, k=len(run[0])))

        if code not in self._codes:
            self._codes[code] = re.sub(r"[a-z]+|[A-Z]+|\d+", drawn, code)
        return self._codes[code]

    def _holds_word(self, word: str) -> bool:
        return bool(re.search(rf"(?<![a-z]){word.lower()}(?![a-z])", self._held))


def _is_field(path: Path, key: str) -> bool:
    """Tell whether a key was written by a programmer. A tag was not, nor a capitalised word in a lower-case schema."""
    above = path[-1] if path else key
    is_out_of_style = key[:1].isupper() and above[:1].islower()
    return bool(_FIELD.fullmatch(key)) and not is_out_of_style and not (path and _OPEN_ENDED.search(spaced(above)))


def _is_harmless(path: Path, value: Any) -> bool:
    """Tell whether a value is how a transaction went, or what it came to."""
    key = spaced(path[-1]).split() if path else []
    if isinstance(value, bool):
        return (_PROGRESS | _OF_A_TRANSACTION).issuperset(key)
    if not isinstance(value, str) or _NUMBER.fullmatch(value):
        named = {word.removesuffix("s") for name in path[-2:] for word in spaced(name).split()}
        # Every word must be a bill's, since "total" and "count" also measure cholesterol and arrests.
        said = {word.removesuffix("s") for word in key}
        is_a_sum = (not _SUMS.isdisjoint(said) and said <= _OF_A_SUM) or "price" in named
        return is_a_sum and key[-1] not in ("id", "number")
    if key[-1:] == ["currency"]:
        return bool(re.fullmatch("[A-Za-z]{3}", value))
    return value.lower() in _PROGRESS and _OF_A_TRANSACTION.issuperset(key)


def _parts(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """Yield each path with None, then with `dict` for an object, or with its value."""
    value = decoded(value)
    yield path, None
    if isinstance(value, dict):
        yield path, dict
        for key, item in value.items():
            yield from _parts(item, (*path, _step(key)))
    elif isinstance(value, list):
        for item in value:
            yield from _parts(item, path)
    else:
        yield path, value


def _step(key: str) -> str:
    """Records that are filed under their ids are all in one place."""
    return "*" if _LOOKS_LIKE_AN_ID.fullmatch(key) else key


def _ids(trace: Trace) -> set[str]:
    return {str(value) for key, value in leaves([call.args for call in calls_in(trace.messages)]) if names_an_id(key)}


def _user(trace: Trace) -> str:
    return trace.user_id or trace.session_id or trace.id
