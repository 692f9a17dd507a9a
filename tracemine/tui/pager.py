"""A scrolling column of blocks that fold. A block is drawn when it nears the screen, so a long trace opens at once."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from rich.console import RenderableType
from rich.segment import Segment
from rich.style import Style
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

_GUTTER = Strip([Segment(" ")])
_CURSOR = Strip([Segment("▌", Style(color="blue"))])


class Block(NamedTuple):
    draw: Callable[[bool], RenderableType]
    """Given whether the block is open."""
    notable: bool = False
    """It is an error, or has a word that was searched for."""
    wrong: bool = False
    """A model found that the agent first went wrong here."""


class Pager(ScrollView, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j,down", "step(1)", "Next message or call", show=False),
        Binding("k,up", "step(-1)", "Previous message or call", show=False),
        Binding("enter", "fold", "fold", tooltip="Open or fold a call, a span or a long message"),
        Binding("home", "go(0)", "Start of the trace", show=False),
        Binding("end,G", "go(1000000000)", "End of the trace", show=False),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self._blocks: Sequence[Block] = ()
        self._open: set[int] = set()
        self._cursor = 0
        self._lines: list[Strip] = []
        self._starts = [0]
        """The first line of each block that has been drawn, and last the line after them."""
        self._width = 0

    def show(self, blocks: Sequence[Block]) -> None:
        self._blocks, self._open, self._cursor = blocks, set(), 0
        self._redraw(0)
        self._scroll(0)

    def page(self, pages: float) -> None:
        self._scroll(self.scroll_offset.y + int(pages * max(1, self.size.height - 2)))
        self._cursor = self._block_at(self.scroll_offset.y)

    def open_all(self) -> None:
        """Open every block, or fold them if all are open."""
        everything = set(range(len(self._blocks)))
        self._open = set() if self._open == everything else everything
        self._redraw(0)
        self._scroll(self._span(self._cursor)[0])

    def next_notable(self, *, wrong: bool = False) -> bool:
        """Go to the next notable block, or the wrong one, wrapping around, and tell whether there is one."""
        notable = [at for at, block in enumerate(self._blocks) if (block.wrong if wrong else block.notable)]
        if notable:
            self._cursor = next((at for at in notable if at > self._cursor), notable[0])
            self._open.add(self._cursor)
            self._redraw(self._cursor)
            self._scroll(self._span(self._cursor)[0] - 2)
        return bool(notable)

    def action_step(self, step: int) -> None:
        # A block taller than the screen is read through before the cursor leaves it.
        (start, end), top = self._span(self._cursor), self.scroll_offset.y
        in_view = start < top + self.size.height and end > top
        if in_view and (end > top + self.size.height if step > 0 else start < top):
            self._scroll(top + 3 * step)
        else:
            self.action_go(self._cursor + step if in_view else self._block_at(top))

    def action_go(self, block: int) -> None:
        self._cursor = max(0, min(block, len(self._blocks) - 1))
        start, end = self._span(self._cursor)
        self._scroll(min(start, max(self.scroll_offset.y, end - self.size.height)))

    def action_fold(self) -> None:
        self._open ^= {self._cursor}
        self._redraw(self._cursor)
        self.action_go(self._cursor)

    def on_click(self, event: events.Click) -> None:
        if offset := event.get_content_offset(self):
            self._cursor = self._block_at(self.scroll_offset.y + offset.y)
            self.action_fold()

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._width != self.scrollable_content_region.width:
            self._redraw(0)
        self._draw_to(line=self.scroll_offset.y)
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        line = self.scroll_offset.y + y
        if line >= len(self._lines):
            return Strip.blank(self._width, self.rich_style)
        gutter = _CURSOR if self.has_focus and self._block_at(line) == self._cursor else _GUTTER
        return (gutter + self._lines[line]).apply_style(self.rich_style)

    def _block_at(self, line: int) -> int:
        return max(0, min(bisect_right(self._starts, line), len(self._starts) - 1) - 1)

    def _span(self, block: int) -> tuple[int, int]:
        self._draw_to(block=block)
        return (self._starts[block], self._starts[block + 1]) if block + 1 < len(self._starts) else (0, 0)

    def _scroll(self, line: int) -> None:
        self._draw_to(line=line)
        self.scroll_to(y=max(0, line), animate=False, immediate=True, force=True)
        self.refresh()

    def _redraw(self, block: int) -> None:
        self._width = self.scrollable_content_region.width
        del self._starts[block + 1 :]
        del self._lines[self._starts[-1] :]
        self._draw_to(line=self.scroll_offset.y if block else 0)
        self.refresh()

    def _draw_to(self, line: int = 0, block: int = 0) -> None:
        """Draw at least that block, and a screen from that line."""
        console, drawn = self.app.console, len(self._starts) - 1
        options = console.options.update(width=max(10, self._width - 1), height=None, highlight=False, markup=False)
        while self._width and drawn < len(self._blocks):
            if drawn > block and len(self._lines) > line + self.size.height:
                break
            self._lines += map(Strip, console.render_lines(self._blocks[drawn].draw(drawn in self._open), options))
            self._starts.append(len(self._lines))
            drawn += 1
        self.virtual_size = Size(0, len(self._lines) + 2 * (len(self._blocks) - drawn))
