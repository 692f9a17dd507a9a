"""The three panes of the promote screen: the checks, the case, and what was replaced in it."""

import re
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widgets import OptionList, TextArea

from tracemine.models.case import Checks
from tracemine.promotion.suggest import Suggestion
from tracemine.promotion.typed_checks import described, merged
from tracemine.terminal import displayable
from tracemine.text import excerpt, printable

_MOVES: list[BindingType] = [Binding("j", "cursor_down", show=False), Binding("k", "cursor_up", show=False)]
# The n of a \n escape is no part of the word after it.
_VALUE = re.compile(r"(?<!\\)\w(?:[\w@.+-]*\w)?")


class _Row(NamedTuple):
    checks: Checks
    why: str
    ticked: bool


class CheckList(OptionList):
    """Not a SelectionList, which shows a tick by colour alone."""

    BINDINGS: ClassVar[list[BindingType]] = [*_MOVES, Binding("space", "select", "tick")]

    class Changed(Message):
        """A check was ticked or unticked."""

    def __init__(self) -> None:
        super().__init__()
        self._rows: list[_Row] = []

    @property
    def ticked(self) -> Checks:
        return merged(row.checks for row in self._rows if row.ticked)

    def offer(self, suggestions: Iterable[Suggestion]) -> None:
        """Put these in place of the checks that are not ticked."""
        self._rows = [row for row in self._rows if row.ticked]
        ticked = [row.checks for row in self._rows]
        self._rows += [_Row(checks, why, False) for checks, why in suggestions if checks not in ticked]
        self._draw(0)

    def tick(self, checks: Checks) -> None:
        self._rows = [_Row(checks, "", True), *(row for row in self._rows if row.checks != checks)]
        self._draw(0)
        self.post_message(self.Changed())

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        row = self._rows[event.option_index]
        self._rows[event.option_index] = row._replace(ticked=not row.ticked)
        self._draw(event.option_index)
        self.post_message(self.Changed())

    def _draw(self, highlighted: int) -> None:
        # A long check gives way to the reason that it is offered. The preview shows it whole.
        room = self.app.size.width - 9
        self.set_options(
            Text.assemble(
                ("[x] " if ticked else "[ ] ", "bold"),
                displayable(excerpt(", ".join(described(checks)), max(52, room - len(why))), "bold" if ticked else ""),
                displayable(f"  {why}", "dim"),
            )
            for checks, why, ticked in self._rows
        )
        self.highlighted = highlighted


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
        self._stand_ins = re.compile(rf"(?<!(?<!\\)[A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])")
        cursor, top = self.cursor_location, self.scroll_offset.y
        self.load_text(printable(text))
        self.move_cursor(self.clamp_visitable(cursor))
        self.scroll_to(y=top, animate=False, immediate=True)

    def go_to(self, pattern: str) -> None:
        """Put the cursor on the first match below the list of stand-ins."""
        text = self.text
        body = re.search("^(?:history|input):", text, re.MULTILINE)
        if found := re.compile(pattern, re.MULTILINE).search(text, body.start() if body else 0):
            before = text[: found.start()]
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

    def __init__(self) -> None:
        super().__init__()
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
