"""What opens over the triage screen: the keys, the failure modes, and a line to type."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, OptionList, Static

from tracemine.terminal import displayable
from tracemine.triage.listing import sparkline, totals
from tracemine.triage.modes import Mode, Overview

_KEY_NAMES = {"down": "↓", "up": "↑", "question_mark": "?", "slash": "/", "escape": "esc"}
_SEARCH = (
    'A search takes words, "phrases" and filters: user: session: env: release: name: id: '
    "is:good is:bad is:deferred is:promoted"
)


class Help(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,question_mark", "dismiss", "close"),
        Binding("j", "scroll(3)", "scroll"),
        Binding("k", "scroll(-3)", show=False),
    ]

    def __init__(self, sections: Mapping[str, Sequence[BindingType]]) -> None:
        super().__init__()
        self._sections = sections

    def compose(self) -> ComposeResult:
        table = Table.grid(padding=(0, 2))
        for title, bindings in self._sections.items():
            table.add_row("", Text(title, "bold"))
            for binding in bindings:
                if isinstance(binding, Binding):
                    keys = " ".join(_KEY_NAMES.get(key, key) for key in binding.key.split(","))
                    table.add_row(Text(keys, "bold cyan", justify="right"), binding.tooltip or binding.description)
            table.add_row()
        with VerticalScroll(classes="dialog") as box:
            box.border_title = "Keys"
            yield Static(table)
            yield Static(_SEARCH, markup=False)
        yield Footer()

    def action_scroll(self, lines: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=lines, animate=False)


class Modes(ModalScreen[Mode]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", "read its traces", priority=True),
        Binding("escape,q,m", "dismiss", "close"),
        Binding("j", "move('down')", show=False),
        Binding("k", "move('up')", show=False),
    ]

    def __init__(self, overview: Overview) -> None:
        super().__init__()
        self._overview = overview

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as box:
            box.border_title = "Failure modes"
            yield Static(" ".join(totals(self._overview)), markup=False)
            yield OptionList(*map(_mode_row, self._overview.modes[:500]))
        yield Footer()

    def action_move(self, way: str) -> None:
        options = self.query_one(OptionList)
        options.action_cursor_down() if way == "down" else options.action_cursor_up()

    def action_choose(self) -> None:
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._overview.modes[event.option_index])


class Note(ModalScreen[str]):
    DEFAULT_CSS = """
    Note { align: center bottom; background: $background 0%; }
    Note Input, Note Input:focus { border: round $primary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "cancel")]

    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text

    def compose(self) -> ComposeResult:
        line = Input(displayable(self._text).plain, placeholder="What went right or wrong", select_on_focus=False)
        line.border_title, line.border_subtitle = "Note", "enter saves · esc cancels"
        yield line

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(event.value)


def _mode_row(mode: Mode) -> Text:
    case = displayable(f"★ {mode.cases[0]}" if mode.cases else "no case", "green" if mode.cases else "yellow")
    case.truncate(16, overflow="ellipsis", pad=True)
    first = Text.assemble(f"{len(mode.numbers):5,}  {sparkline(mode):10} ", displayable(mode.name, "bold"))
    return Text.assemble(first, "\n ", case, " ", displayable(mode.typical.headline, "dim"))
