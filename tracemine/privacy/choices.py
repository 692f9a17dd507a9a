"""The values whose fate a person chose, with --keep, --replace, [redact] allow or the preview's keys."""

import re

from tracemine.privacy.hits import TOKEN, Hit, cased_like, fold
from tracemine.privacy.normal import Normal


def _plain(value: str) -> str:
    return fold(Normal(value.strip()).text)


def parts_of(old: str, new: str) -> dict[str, str]:
    """Pair the parts that also arrive alone: a full name as a first and a last name, an id as its bare digits."""
    olds, news = TOKEN.findall(_plain(old)), TOKEN.findall(new)
    is_name = old.replace(" ", "").isalpha()
    pairs = zip(olds, news, strict=True) if len(olds) == len(news) else ()
    parts = {one: other for one, other in pairs if is_name or (one.isdecimal() and len(one) > 4)}
    return parts | ({_plain(old)[1:]: new.removeprefix("#")} if re.match(r"#\w", old) else {})


class Choices:
    def __init__(self) -> None:
        self._stand_ins: dict[str, str | None] = {}
        """By folded value. None means that it stays."""

    def __contains__(self, value: str) -> bool:
        return bool(self._stand_ins) and _plain(value) in self._stand_ins

    def choose(self, old: str, new: str | None) -> None:
        if old.strip():
            self._stand_ins[_plain(old)] = new
            for part, other in parts_of(old, new or old).items():
                self._stand_ins.setdefault(part, new and other)

    def undo(self, value: str) -> None:
        for part in (_plain(value), *parts_of(value, value)):
            self._stand_ins.pop(part, None)

    def stand_in(self, value: str) -> str | None:
        new = self._stand_ins[_plain(value)]
        return cased_like(value, new) if new and new.istitle() and value.replace(" ", "").isalpha() else new

    def find(self, text: str) -> list[Hit]:
        """Return where a normalised text has a chosen value."""
        if not self._stand_ins:
            return []
        folded = fold(text)
        return [
            Hit(*match.span(), "custom")
            for value in self._stand_ins
            if value in folded
            for match in re.finditer(rf"(?<![a-z\d]){re.escape(value)}(?![a-z\d])", folded)
        ]
