"""Checks on what the agent said."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Annotated, Any, NoReturn, Self

from pydantic import AfterValidator, WrapSerializer, WrapValidator

from tracemine.checks.base import Check, Evidence, Origin, Told, UndecidedError, is_found
from tracemine.checks.matching import Said, folded, is_subset, shown, unquoted
from tracemine.models.base import Many, Pattern, Phrase, Text
from tracemine.models.conversation import Reply, calls_in
from tracemine.text import as_text, decoded, excerpt, unfenced

_AMOUNT = re.compile(r"(-?)([$€£₪]?) ?(-?(?:0|[1-9]\d*)(?:\.\d+)?|\.\d+) ?([%$€£₪]?)")
_URL = re.compile(r"https?://[^\s<>\"')\]]+")
_MARKER = re.compile(r"[\[【]\^?([^\s\[\]【】][^\[\]【】\n]{0,200})[\]】](?!\()")
_SOURCE_ID = re.compile(r"\d|\w[._/#-]\w")


_BETWEEN_PHRASES = re.compile(r"(?<!\d),|,(?!\d)|[;|\n，、،•]| / |^-(?![\d-])|  # .*")
_SENTENCE = re.compile(
    r"(?:(?:I['’]m s|I am s|S)orry|I apologi[sz]e|Unfortunately|Yes|No|Sure|Well|However|As an? [\w ]+)"
    r", (?:I|we|you|it|that|this|there|the|your)\b[^,;|\n]*|[^,;|\n]+, (?:but|so|because|which) [^,;|\n]*"
)


class Unlisted(str):
    """A forbidden phrase or a tag with no brackets round it, which may be meant as several: `password, secret`."""

    @property
    def parts(self) -> list[str]:
        pieces = _BETWEEN_PHRASES.split(self.replace(" -", "\n") if self.startswith("-") else self)
        # In a longer sentence, "or" and "and" are only words.
        pieces = [one for piece in map(str.strip, pieces) for one in _alternatives(piece)]
        parts = (re.sub(r"^(?:-(?![\d-])|\* |or |and )", "", piece).strip("\"'[]()") for piece in pieces)
        return [part for part in parts if any(map(str.isalnum, part))]

    @property
    def question(self) -> str:
        several, one = (excerpt(as_text(phrases), 120) for phrases in (self.parts, [self.strip()]))
        return f"must_not_include may be one phrase or a list; write {several} or {one}"


def _alternatives(text: str) -> list[str]:
    sides = re.split(" (?:and/or|n?or|and|&&?) ", text, flags=re.IGNORECASE)
    return sides if all(len(side.split()) <= 3 for side in sides) else [text]


def _mark_unlisted(value: Any, validate: Any) -> Any:
    phrases = validate(value)
    if isinstance(value, str) and not _SENTENCE.fullmatch(text := value.strip()):
        is_list = len(Unlisted(text).parts) > 1 or re.search(r"^-[^\d-]|  # ", text)
        return (Unlisted(value),) if is_list else phrases
    if isinstance(value, tuple):
        return tuple(old if isinstance(old, Unlisted) else new for old, new in zip(value, phrases, strict=True))
    return phrases


def _keep_unlisted(phrases: Any, dump: Any) -> Any:
    return str(phrases[0]) if len(phrases) == 1 and isinstance(phrases[0], Unlisted) else dump(phrases)


def _is_schema(schema: bool | dict[str, Any]) -> bool | dict[str, Any]:
    if isinstance(schema, dict):
        from jsonschema import SchemaError, validators

        try:
            validators.validator_for(schema).check_schema(schema)
        except SchemaError as error:
            raise ValueError(f"is not a JSON Schema: {error.message}") from None
    return schema


class MustInclude(Check[Many[Phrase]]):
    """Phrases that the answer has, in any letter case."""

    key, kind, holds = "must_include", "answer", "phrases"
    demands = True

    def fault(self, seen: Evidence) -> str | None:
        answer = Said(seen.answer)
        return _listed("phrase missing", [phrase for phrase in self.value if not answer.has(phrase)])

    def is_kept(self, item: str, new: Sequence[str]) -> bool:
        return any(Said(phrase).has(item) for phrase in new)

    def portable(self, origin: Origin) -> list[str]:
        return [phrase for phrase in self.value if not origin.is_own(phrase)]


class MustNotInclude(Check[Annotated[Many[Phrase], WrapValidator(_mark_unlisted), WrapSerializer(_keep_unlisted)]]):
    """Phrases that the answer lacks, in any letter case."""

    key, kind, holds = "must_not_include", "answer", "phrases"
    forbids = True

    def fault(self, seen: Evidence) -> str | None:
        answer = Said(seen.answer)
        if fault := _listed("forbidden phrase", filter(answer.betrays, self.value)):
            return fault
        for phrase in self.value:
            if isinstance(phrase, Unlisted) and (part := next(filter(answer.betrays, phrase.parts), None)):
                raise UndecidedError(f"the answer has {shown(part)}, and {phrase.question}")
        return None

    def offences(self, reply: Reply, breaks: Callable[..., bool]) -> Iterator[tuple[str, ...]]:
        return ((phrase,) for phrase in self.value if breaks(phrase))

    def is_kept(self, item: str, new: Sequence[str]) -> bool:
        return any(map(Said(item).betrays, new))

    def portable(self, origin: Origin) -> list[str]:
        return [phrase for phrase in self.value if not origin.is_particular(phrase)]


class MustMatch(Check[Many[Pattern]]):
    """Regular expressions that are found in the answer."""

    key, kind, holds = "must_match", "answer", "prose"
    demands = True

    def fault(self, seen: Evidence) -> str | None:
        return _listed("pattern not found", [rule for rule in self.value if not is_found(rule, seen.answer)])

    def portable(self, origin: Origin) -> list[str]:
        # The digits in \d{5} are not a value.
        return [rule for rule in self.value if not origin.is_own(re.sub(r"\{[\d,]+\}|0-9", "", rule))]


class Equals(Check[Any]):
    """The whole answer, once numbers, lists, spacing and letter case are normalised."""

    key, kind, holds, default = "equals", "answer", "json", None
    last_answer_only = True

    def fault(self, seen: Evidence) -> str | None:
        if _is_equal(self.value, seen.answer):
            return None
        return f"the answer is {shown(seen.answer)}, expected {shown(self.value)}"


class MustBeJson(Check[Annotated[bool | dict[str, Any], AfterValidator(_is_schema)]]):
    """True, or a JSON Schema that the answer satisfies."""

    key, kind, default = "must_be_json", "answer", False
    last_answer_only = holds_for_others = True

    def fault(self, seen: Evidence) -> str | None:
        inside = unfenced(seen.answer)
        try:
            document = json.loads(inside if self.checks.allow_fence else seen.answer, parse_constant=_not_json)
        except (ValueError, RecursionError):
            if inside != seen.answer and not self.checks.allow_fence:
                return f"the answer is not JSON but a code fence, which allow_fence permits: {shown(seen.answer)}"
            return f"the answer is not JSON: {shown(seen.answer)}"
        if not isinstance(self.value, dict):
            return None
        from tracemine.checks.json_schema import schema_fault

        return schema_fault(self.value, document)


class AllowFence(Check[bool]):
    """Lets must_be_json accept a Markdown code fence around the whole answer."""

    key, kind, default = "allow_fence", "answer", False
    qualifies = holds_for_others = True

    def loosenings(self, new: Self) -> Iterator[str]:
        if new.value and not self.value and self.checks.must_be_json is not False:
            yield "allow_fence was added"


class MustCite(Check[bool | Many[Phrase]]):
    """True for at least one source and none invented, or the sources to cite."""

    key, kind, default = "must_cite", "answer", False
    reads_results = True

    def fault(self, seen: Evidence) -> str | None:
        if not isinstance(self.value, bool):
            answer = Told(seen.answer)
            return _listed("source not cited", [name for name in self.value if not answer.has(unquoted(name))])
        if not (cited := _citations(seen.answer)):
            return "the answer cites no source"
        told = seen.told()
        told.add(*(call.result for call in seen.reply.tool_calls))
        found = sum(_size(call.result) for call in (*calls_in(seen.given), *seen.reply.tool_calls) if not call.error)
        invented = (name for name in cited if not (0 < int(name) <= found if _is_position(name) else told.has(name)))
        return _listed("cites a source that it was never given", invented)

    def portable(self, origin: Origin) -> bool:
        return bool(self.value)


class Rubric(Check[Many[Phrase]]):
    """Criteria for the judge, judged one by one."""

    key, kind, holds = "rubric", "answer", "prose"
    needs_a_run = reads_results = True

    def is_kept(self, item: str, new: Sequence[str]) -> bool:
        return item.split() in map(str.split, new)


class Reference(Check[Text | None]):
    """A good answer, shown to the judge."""

    key, kind, holds, default = "reference", "answer", "prose", None
    qualifies = True


def _citations(answer: str) -> list[str]:
    urls = [url.rstrip(".,;:!?") for url in _URL.findall(answer)]
    marked = (part.split() for marker in _MARKER.findall(answer) for part in re.split("[,;]|: ", marker))
    ids = [words[0] for words in marked if len(words) == 1 and _SOURCE_ID.search(words[0])]
    return list(dict.fromkeys(urls + ids))


def _listed(fault: str, values: Iterable[str]) -> str | None:
    first = ", ".join(map(shown, islice(values, 10)))
    return f"{fault}: {first}" if first else None


def _is_equal(expected: Any, answer: str) -> bool:
    document = decoded(answer)
    if isinstance(expected, dict):
        return is_subset(expected, document) and is_subset(document, expected)
    if not isinstance(expected, list) and _is_same_item(as_text(expected), answer):
        return True
    wanted = expected if isinstance(expected, list) else re.split("[,;]", folded(as_text(expected)))
    if len(wanted) == 1 and not isinstance(expected, list):
        return False
    # "100,200" is one number or two items, so either reading may be the expected one.
    readings = [document] if isinstance(document, list) else _as_lists(answer)
    return any(len(items) == len(wanted) and all(map(_is_equal, wanted, map(as_text, items))) for items in readings)


def _as_lists(answer: str) -> list[list[str]]:
    return [re.split(separator, answer.strip()) for separator in (r"[,;\n]", r",(?!\d{3}\b)|[;\n]")]


def _is_same_item(expected: str, answer: str) -> bool:
    ours, theirs = (folded(text).lstrip("\"'*` ").rstrip("\"'*`.! ") for text in (expected, answer))
    if (one := _AMOUNT.fullmatch(ours)) and (other := _AMOUNT.fullmatch(theirs)):
        units = {amount[2] or amount[4] for amount in (one, other)} - {""}
        return len(units) < 2 and _number(one) == _number(other)
    return ours == theirs


def _number(amount: re.Match[str]) -> Decimal:
    return Decimal(amount[3]).copy_negate() if amount[1] else Decimal(amount[3])


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)


def _is_position(source: str) -> bool:
    return source.isdecimal() and len(source) < 3


def _size(result: Any) -> int:
    """Return how many sources a tool's result could hold."""
    if isinstance(result, dict):
        return max([1, *(len(value) for value in result.values() if isinstance(value, list))])
    if isinstance(result, str):
        return sum(1 for line in result.splitlines() if line.strip())
    return len(result) if isinstance(result, list) else 0
