"""The list of traces. It draws only the rows in view, straight from the cache, so its length costs nothing."""

from collections.abc import Iterator
from typing import ClassVar

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tracemine.store import ranking
from tracemine.store.ranking import Entry
from tracemine.terminal import displayable
from tracemine.triage.listing import heat
from tracemine.triage.worklist import Worklist

MARKS = {"good": ("✓", "green"), "bad": ("✗", "red"), "deferred": ("…", "yellow"), "promoted": ("★", "yellow")}


class Queue(ScrollView, can_focus=True):
    COMPONENT_CLASSES: ClassVar[set[str]] = {"queue--cursor"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "move(1)", "Next trace", show=False),
        Binding("k,up", "move(-1)", "Previous trace", show=False),
        Binding("pagedown", "page(1)", "Next page of traces", show=False),
        Binding("pageup", "page(-1)", "Previous page of traces", show=False),
        Binding("home", "move(-1000000000)", "First trace", show=False),
        Binding("end,G", "move(1000000000)", "Last trace", show=False),
    ]

    class Moved(Message):
        """The cursor is on another trace."""

    def __init__(self, worklist: Worklist) -> None:
        super().__init__()
        self.worklist = worklist
        self.cursor = 0
        self._entries: dict[int, Entry | None] = {}
        self._drawn: dict[object, list[Strip]] = {}

    @property
    def current(self) -> Entry | None:
        return self._entry(self.cursor)

    @property
    def _row_height(self) -> int:
        """A tall list has room to put each trace's failure mode on a line of its own."""
        return 2 if self.size.height >= 16 else 1

    def reload(self) -> None:
        """Draw the rows again, because they or their ranking changed."""
        self._entries.clear()
        self._drawn.clear()
        self._settle()

    def move_to(self, row: int) -> None:
        self.cursor = row
        self._settle()
        self.post_message(self.Moved())

    def action_move(self, rows: int) -> None:
        self.move_to(self.cursor + rows)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * (self.size.height // self._row_height))

    def on_resize(self) -> None:
        self._settle()

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self.move_to((self.scroll_offset.y + offset.y) // self._row_height)

    def notify_style_update(self) -> None:
        self._drawn.clear()
        super().notify_style_update()

    def render_line(self, y: int) -> Strip:
        row, line = divmod(self.scroll_offset.y + y, self._row_height)
        if not (entry := self._entry(row)):
            return Strip.blank(self.size.width, self.rich_style)
        key = entry.number, row == self.cursor, self.worklist.marks.get(entry.number), self.size
        if key not in self._drawn:
            self._drawn[key] = list(self._draw(entry, row))
        return self._drawn[key][line]

    def _draw(self, entry: Entry, row: int) -> Iterator[Strip]:
        width = self.scrollable_content_region.width
        style = self.get_component_rich_style("queue--cursor") if row == self.cursor else self.rich_style
        for text in self._lines(entry, row, width):
            text.truncate(width, overflow="ellipsis", pad=True)
            yield Strip(text.render(self.app.console)).apply_style(
                style + Style(dim=self.worklist.is_done(entry.number))
            )

    def _lines(self, entry: Entry, row: int, width: int) -> list[Text]:
        worklist, bar = self.worklist, ("▌" if row == self.cursor else " ", "blue")
        state = "promoted" if entry.number in worklist.promoted else worklist.marks.get(entry.number)
        sign, color = MARKS.get(state or "", ("", heat(entry.suspicion)))
        why = displayable(entry.mode or next(iter(entry.reasons), "nothing suspect"), "dim")
        if (copies := len(worklist.standing.modes.get(entry.mode or "", ()))) > 1:
            why = Text.assemble((f"{copies:,}× ", "cyan"), why)
        if entry.number in worklist.random:
            # Its rank stays out of sight, so that it does not sway the label that the estimate rests on.
            sign, color, why = sign or "?", color if sign else "magenta", Text.assemble(("random sample", "magenta"))
        start = Text.assemble(bar, (f"{sign or f'{min(entry.suspicion, 0.99):.0%}':>3} ", color))
        request = displayable(entry.headline or "(no request found)")
        if self._row_height == 2:
            return [start + request, Text.assemble(bar, "    ", why)]
        why.truncate(width * 2 // 5, overflow="ellipsis", pad=True)
        return [Text.assemble(start, why, " ", request)]

    def _entry(self, row: int) -> Entry | None:
        rows = self.worklist.rows
        if row >= len(rows):
            return None
        if rows[row] not in self._entries:
            page = rows[max(0, row - 20) : row + 60]
            self._drawn.clear()
            self._entries = dict.fromkeys(page)
            self._entries |= {entry.number: entry for entry in ranking.entries(self.worklist.triage.cache, page)}
        return self._entries[rows[row]]

    def _settle(self) -> None:
        rows, height = len(self.worklist.rows), self._row_height
        self.cursor = max(0, min(self.cursor, rows - 1))
        self.virtual_size = Size(0, rows * height)
        # A row of context on each side shows what was just labelled and what comes next.
        fit, top = max(1, self.size.height // height), self.scroll_offset.y // height
        margin = fit > 2
        top = min(max(top, self.cursor + margin - fit + 1), self.cursor - margin)
        self.scroll_to(y=max(0, top) * height, animate=False, immediate=True, force=True)
        self.refresh()
