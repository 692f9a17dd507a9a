"""What opens over the triage screen: the keys, and a line to type."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, Static

from tracemine.terminal import displayable
from tracemine.triage.search import FILTERS, STATES

_KEY_NAMES = {"down": "↓", "up": "↑", "question_mark": "?", "slash": "/", "escape": "esc"}
_SEARCH = (
    f'A search takes words, "phrases" and filters, each with - to negate it: {": ".join(FILTERS[:-1])}: '
    + " ".join(f"is:{state}" for state in STATES)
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


class Line(ModalScreen[str]):
    DEFAULT_CSS = """
    Line { align: center bottom; background: $background 0%; }
    Line Input, Line Input:focus { border: round $primary; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "cancel")]

    def __init__(self, title: str, text: str, hint: str) -> None:
        super().__init__()
        self._title, self._text, self._hint = title, text, hint

    def compose(self) -> ComposeResult:
        line = Input(displayable(self._text).plain, placeholder=self._hint, select_on_focus=False)
        line.border_title, line.border_subtitle = self._title, "enter saves · esc cancels"
        yield line

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(event.value)
