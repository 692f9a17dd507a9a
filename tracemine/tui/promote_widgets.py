"""The three panes of the promote screen: the checks, the case, and what was replaced in it."""

import re
from collections.abc import Mapping
from typing import Any, ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import OptionList, SelectionList, TextArea

from tracemine.cases.typed_checks import described, merged
from tracemine.models.case import Checks
from tracemine.report.terminal import displayable
from tracemine.text import excerpt, printable

_MOVES: list[BindingType] = [Binding("j", "cursor_down", show=False), Binding("k", "cursor_up", show=False)]
_VALUE = re.compile(r"\w[\w@.+-]*\w|\w")


class CheckList(SelectionList[int]):
    BINDINGS: ClassVar[list[BindingType]] = [*_MOVES, Binding("space", "select", "tick", tooltip="Tick a check")]

    def __init__(self) -> None:
        super().__init__()
        self._offered: list[Checks] = []

    @property
    def ticked(self) -> Checks:
        return merged(self._offered[position] for position in sorted(self.selected))

    def offer(self, checks: Checks, why: str = "", *, ticked: bool = False) -> None:
        if checks not in self._offered:
            line = printable(", ".join(excerpt(line, 120) for line in described(checks)))
            prompt = Content.assemble(line, (f"  {printable(why)}", "$text-muted"))
            self.add_option((prompt, len(self._offered)))
            self._offered.append(checks)
        if ticked:
            self.select(self._offered.index(checks))
        self.highlighted = self._offered.index(checks) if ticked else self.highlighted or 0

    def withdraw_unticked(self) -> None:
        kept = [self._offered[position] for position in sorted(self.selected)]
        self.clear_options()
        self._offered.clear()
        for checks in kept:
            self.offer(checks, ticked=True)


class Preview(TextArea):
    """The case's file, with every stand-in highlighted, and a cursor to point at what was missed."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {*TextArea.COMPONENT_CLASSES, "preview--stand-in", "preview--key"}
    BINDINGS: ClassVar[list[BindingType]] = _MOVES

    def __init__(self) -> None:
        super().__init__(read_only=True, highlight_cursor_line=False)
        self.cursor_blink = False
        self._stand_ins = re.compile("(?!)")

    def show(self, text: str, stand_ins: list[str]) -> None:
        # By word too, because YAML may fold a line between a first name and a last.
        parts = {*stand_ins, *(word for value in stand_ins for word in value.split() if len(word) > 2)}
        choices = "|".join(map(re.escape, sorted(parts, key=len, reverse=True))) or "(?!)"
        self._stand_ins = re.compile(rf"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])")
        cursor, top = self.cursor_location, self.scroll_offset.y
        self.load_text(printable(text))
        self.move_cursor(self.clamp_visitable(cursor))
        self.scroll_to(y=top, animate=False, immediate=True)

    def go_to(self, pattern: str) -> None:
        if found := re.search(pattern, self.text, re.MULTILINE):
            before = self.text[: found.start()]
            self.move_cursor((before.count("\n"), len(before.rpartition("\n")[2])), center=True)

    def pointed_at(self) -> str:
        """Return the selection, or else the stand-in or word under the cursor."""
        row, column = self.cursor_location
        line = self.document.get_line(row)
        spans = (*self._stand_ins.finditer(line), *_VALUE.finditer(line))
        under = next((span.group() for span in spans if span.start() <= column <= span.end()), "")
        return " ".join(self.selected_text.split()) or under

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        line.highlight_regex(r"^\w+:", self.get_component_rich_style("preview--key", partial=True))
        line.highlight_regex(self._stand_ins, self.get_component_rich_style("preview--stand-in"))
        return line


class ChangeList(OptionList):
    """Each real value beside its stand-in, or beside "kept" once it is restored."""

    BINDINGS: ClassVar[list[BindingType]] = _MOVES

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.changes: dict[str, str | None] = {}

    @property
    def current(self) -> str | None:
        return None if self.highlighted is None else list(self.changes)[self.highlighted]

    def show(self, changes: Mapping[str, str | None]) -> None:
        # A row keeps its place, so that pressing the key again undoes it.
        current = self.current
        self.changes = {real: changes[real] for real in (*self.changes, *changes) if real in changes}
        with self.prevent(OptionList.OptionHighlighted):
            self.set_options(map(_change_row, self.changes.items()))
            self.highlighted = list(self.changes).index(current) if current in self.changes else 0


def _change_row(change: tuple[str, str | None]) -> Text:
    real, stand_in = change
    outcome = displayable(f" → {excerpt(stand_in)}", "dim") if stand_in else Text(" kept", "bold")
    return displayable(excerpt(real)) + outcome
