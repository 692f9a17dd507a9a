"""modes.yaml: each failure mode's name and sentence. Whatever is written to it is redacted first."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any
from unicodedata import normalize

from pydantic import ValidationError

from tracemine.config import MODES_FILE, Project
from tracemine.errors import InputError
from tracemine.langfuse_api.ids import CLEARED
from tracemine.models.base import Many, Strict, Text, explain
from tracemine.models.trace import Trace
from tracemine.text import excerpt, printable, read_text

LONGEST_NAME = 60


class Mode(Strict):
    sentence: Text
    was: Many[Text] = ()
    """Its earlier names, and those of the modes merged into it. What was filed under them counts as its own."""
    split_from: Text | None = None
    cases: Many[Text] = ()
    """Cases that cover it, beside those promoted from its traces."""


def redacting(project: Project, *sources: Trace) -> Callable[[str], str]:
    """Return what makes a line fit for git or a model. The traces that it is about tell what in it is personal."""
    from tracemine.privacy.secrets import secrets_of
    from tracemine.redact import Redactor

    redactor = Redactor(project.settings.redact)
    for trace in sources:
        redactor.learn(trace)
    return lambda text: " ".join(str(redactor.redact(secrets_of(project).remove(printable(text)))).split())


class Catalogue(Mapping[str, Mode]):
    def __init__(self, project: Project) -> None:
        self._project, self._path = project, project.modes
        self._load()

    def __getitem__(self, name: str) -> Mode:
        return self._modes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._modes)

    def __len__(self) -> int:
        return len(self._modes)

    def current(self, name: str | None) -> str | None:
        """Return what the mode that has or had this name is called now."""
        return self._names.get(_plain(name or ""))

    def find(self, typed: str) -> str:
        """Return the mode that a name, or the start of one, means."""
        starting = [name for name in self if _plain(typed) and _plain(name).startswith(_plain(typed))]
        if name := self.current(typed) or (starting[0] if len(starting) == 1 else None):
            return name
        near = starting or get_close_matches(typed, self, n=2)
        advice = f"Did you mean {' or '.join(near[:3])}?" if near else "`tracemine modes` lists them."
        raise InputError(f"No failure mode is called {excerpt(typed)}. {advice}")

    def children(self, name: str) -> list[str]:
        return [child for child, mode in self.items() if child != name and self.current(mode.split_from) == name]

    def add(self, name: str, sentence: str, *sources: Trace, split_from: str | None = None) -> str:
        """Add a mode, and return its name as it was saved. With no name, it takes the start of the sentence."""
        self._load()
        name, sentence = map(redacting(self._project, *sources), (name, sentence))
        if not sentence:
            raise InputError("A failure mode needs a sentence that says what goes wrong.")
        name = self._free(name or excerpt(sentence, LONGEST_NAME).rstrip(" .,…"))
        self._save({**self, name: Mode(sentence=sentence, split_from=split_from)})
        return name

    def rename(self, old: str, new: str, sentence: str = "", *sources: Trace) -> str:
        self._load()
        mode = self[old := self.find(old)]
        new, sentence = map(redacting(self._project, *sources), ("" if new == old else new, sentence))
        new = self._free(new or old, own=old)
        was = tuple(name for name in (*mode.was, old) if _plain(name) != _plain(new))
        changed = mode.model_copy(update={"was": was, "sentence": sentence or mode.sentence})
        self._save(dict((new, changed) if name == old else (name, other) for name, other in self.items()))
        return new

    def merge(self, gone: str, into: str) -> str:
        self._load()
        gone, into = self.find(gone), self.find(into)
        if gone == into:
            raise InputError(f"Both names mean {into}. Name two modes.")
        one, other = self[into], self[gone]
        parent = one.split_from if self.current(one.split_from) != gone else other.split_from
        both = {"was": (*one.was, *other.was, gone), "cases": (*one.cases, *other.cases), "split_from": parent}
        self._save({name: mode for name, mode in self.items() if name != gone} | {into: one.model_copy(update=both)})
        return into

    def _free(self, name: str, own: str | None = None) -> str:
        name = name.replace('"', "'")
        if not 0 < len(name) <= LONGEST_NAME or _plain(name) == CLEARED:
            raise InputError(f"A mode's name has 1 to {LONGEST_NAME} characters, and is not {CLEARED}. Give another.")
        if (taken := self.current(name)) and taken != own:
            raise InputError(f"The mode {taken} has that name, or had it. Give another.")
        return name

    def _load(self) -> None:
        self._text = read_text(self._path) if self._path.exists() else ""
        self._modes = _parsed(self._text)
        self._names: dict[str, str] = {}
        for name, mode in self._modes.items():
            for alias in (name, *mode.was):
                if self._names.setdefault(_plain(alias), name) != name:
                    raise InputError(f"{MODES_FILE}: two modes have the name {excerpt(alias)}. Remove one of the two.")

    def _save(self, modes: dict[str, Mode]) -> None:
        """Rewrite only the modes that changed, so that comments stay."""
        from tracemine.cases.writing import replace_file
        from tracemine.cases.yaml_text import dump_yaml, key_lines

        def dumped(names: list[str]) -> list[str]:
            return [line for name in names for line in dump_yaml({name: _fields(modes[name])}).splitlines()]

        lines, placed = self._text.splitlines(), set()
        for old, span in reversed(key_lines(self._text).items() if self._modes else ()):
            heirs = [name for name, mode in modes.items() if name not in self and old in (name, *mode.was)]
            if modes.get(old) != self.get(old):
                lines[span] = dumped([old] if old in modes else heirs)
                placed.update(heirs)
        lines += dumped([name for name in modes if name not in self and name not in placed])
        text = "".join(f"{line}\n" for line in dumped(list(modes)))
        with suppress(InputError):
            if _parsed(edited := "".join(f"{line}\n" for line in lines)) == modes:
                text = edited
        replace_file(self._path, text)
        self._load()


def _plain(name: str) -> str:
    return " ".join(normalize("NFKC", name).casefold().replace('"', "'").split())


def _fields(mode: Mode) -> Any:
    fields = mode.model_dump(mode="json", exclude_defaults=True)
    return fields if len(fields) > 1 else mode.sentence


def _parsed(text: str) -> dict[str, Mode]:
    if not text.strip():
        return {}
    from tracemine.cases.yaml_text import YamlError, parse_yaml

    slips: list[YamlError] = []
    try:
        document = parse_yaml(text, slips) or {}
        if slips:
            raise slips[0]
    except YamlError as error:
        raise InputError(f"{MODES_FILE}:{error.line}: {error}. Correct it and try again.") from None
    if not isinstance(document, dict):
        raise InputError(f"{MODES_FILE} is not a list of `name: sentence` lines. Correct it and try again.")
    modes = {}
    for name, fields in document.items():
        if _plain(str(name)) in ("", CLEARED) or '"' in str(name):
            advice = f"A name is not blank or {CLEARED}, and has no double quote. Give it another."
            raise InputError(f"{MODES_FILE}: {excerpt(name)}: {advice}")
        try:
            modes[str(name)] = Mode.model_validate(fields if isinstance(fields, dict) else {"sentence": fields})
        except ValidationError as error:
            raise InputError(f"{MODES_FILE}: {excerpt(name)}: {explain(error)}. Correct it and try again.") from None
    return modes
