"""The dialogs for the team's failure modes: filing a trace, and the list in which modes are followed and reshaped."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Footer, Input, OptionList, Static
from textual.widgets.option_list import Option

from tracemine.errors import InputError
from tracemine.terminal import displayable
from tracemine.text import printable
from tracemine.triage.groups import Group, Overview
from tracemine.triage.listing import sparkline, totals
from tracemine.triage.modes import report
from tracemine.triage.modes.filing import Modes
from tracemine.triage.modes.trends import Trend, trends
from tracemine.tui.dialogs import Line

Choice = tuple[Text, Callable[[], object]]


class Picker(ModalScreen[None]):
    """A list that typing narrows. A choice that is refused says why, and leaves it open."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", "choose", priority=True),
        Binding("down", "move(1)", "move", key_display="↑↓"),
        Binding("up", "move(-1)", show=False),
        Binding("escape", "dismiss", "cancel"),
    ]

    def __init__(self, title: str, hint: str, choices: Callable[[str], Sequence[Choice]]) -> None:
        super().__init__()
        self._title, self._hint, self._choices_for = title, hint, choices
        self._choices: Sequence[Choice] = ()

    def compose(self) -> ComposeResult:
        self._options, self._line = OptionList(), Input(placeholder=self._hint, compact=True)
        self._options.can_focus = False
        with Vertical(classes="dialog") as box:
            box.border_title = displayable(self._title)
            yield self._line
            yield self._options
        yield Footer()

    def on_mount(self) -> None:
        self._list()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self._list()

    def _list(self) -> None:
        self._choices = self._choices_for(self._line.value.strip())
        self._options.set_options(text for text, _ in self._choices)
        self._options.highlighted = 0 if self._choices else None

    def action_move(self, step: int) -> None:
        self._options.action_cursor_down() if step > 0 else self._options.action_cursor_up()

    def action_choose(self) -> None:
        self._options.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        event.stop()
        try:
            self._choices[event.option_index][1]()
        except InputError as error:
            self.notify(printable(str(error)), severity="error", markup=False)
        else:
            self.dismiss()


def named(modes: Modes, names: Sequence[str], typed: str, then: Callable[[str], object]) -> list[Choice]:
    """Return a choice for each of these modes that has the typed words in its name."""

    def choice(name: str) -> Choice:
        return two_lines(displayable(name, "bold"), modes.catalogue[name].sentence), lambda: then(name)

    return [choice(name) for name in names if all(word in name.casefold() for word in typed.casefold().split())]


def two_lines(first: Text, second: str) -> Text:
    return Text.assemble(first, "\n  ", displayable(" ".join(second.split()), "dim"))


class ModeList(ModalScreen[str | Group]):
    """Dismisses with the mode's name or the group whose traces are to be read."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", "read its traces", priority=True),
        Binding("r", "rename", "rename"),
        Binding("M", "merge", "merge"),
        Binding("s", "split", "split"),
        Binding("escape,q,m", "dismiss", "close"),
        Binding("j", "move(1)", show=False),
        Binding("k", "move(-1)", show=False),
    ]

    def __init__(self, modes: Modes, overview: Overview) -> None:
        super().__init__()
        self._modes, self._overview = modes, overview
        self._rows: list[str | Group | None] = []

    def compose(self) -> ComposeResult:
        self._options = OptionList()
        with Vertical(classes="dialog") as box:
            box.border_title = "Failure modes"
            yield self._options
            yield Static(" ".join(totals(self._overview)), markup=False)
        yield Footer()

    def on_mount(self) -> None:
        self._list()

    def _list(self) -> None:
        found, groups = trends(self._modes).modes, self._overview.groups[:500]
        heading = "Suspects, grouped automatically" if found else "None has a name yet: f on a trace makes one."
        self._rows = [*(trend.name for trend in found), None, *groups]
        between = Option(Text(f"\n{heading}" if found else f"{heading}\n", "italic"), disabled=True)
        self._options.set_options([*map(_mode_row, found), between, *map(_group_row, groups)])
        self._options.action_first()

    @property
    def _mode(self) -> str:
        row = None if self._options.highlighted is None else self._rows[self._options.highlighted]
        return row if isinstance(row, str) else ""

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in ("rename", "merge", "split") or bool(self._mode)

    def on_option_list_option_highlighted(self) -> None:
        self.refresh_bindings()

    def action_move(self, step: int) -> None:
        self._options.action_cursor_down() if step > 0 else self._options.action_cursor_up()

    def action_choose(self) -> None:
        self._options.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(self._rows[event.option_index])

    def action_rename(self) -> None:
        old, sentence = self._mode, self._modes.catalogue[self._mode].sentence

        def rename(name: str, reworded: str) -> None:
            self._modes.rename(old, name, "" if reworded == sentence else reworded)
            self._list()

        self._describe(old, sentence, rename)

    def action_merge(self) -> None:
        gone, catalogue = self._mode, self._modes.catalogue
        others = [name for name in catalogue if name != gone]

        def choices(typed: str) -> list[Choice]:
            return named(self._modes, others, typed, lambda into: catalogue.merge(gone, into))

        self.app.push_screen(Picker(f"Merge {gone} into", "Type to narrow", choices), lambda _: self._list())

    def action_split(self) -> None:
        old = self._mode

        def split(name: str, sentence: str) -> None:
            name = self._modes.split(old, name, sentence or name, ())
            self.notify(printable(f"Press f on each trace that belongs under {name}."), markup=False)
            self.dismiss(old)

        self._describe("", "", split)

    def _describe(self, name: str, sentence: str, save: Callable[[str, str], None]) -> None:
        def described(name: str, sentence: str | None) -> None:
            try:
                if sentence is not None:
                    save(name.strip(), sentence.strip())
            except InputError as error:
                self.notify(printable(str(error)), severity="error", markup=False)

        def ask_sentence(name: str | None) -> None:
            if name:
                line = Line("Sentence", sentence, "What goes wrong")
                self.app.push_screen(line, lambda answer: described(name, answer))

        self.app.push_screen(Line("Name", name, "A few words"), ask_sentence)


def _cases(cases: Sequence[str]) -> Text:
    case = displayable(f"★ {cases[0]}" if cases else "no case", "green" if cases else "yellow")
    case.truncate(16, overflow="ellipsis", pad=True)
    return case


def _mode_row(trend: Trend) -> Text:
    status = (report.headline(trend), report.COLORS.get(trend.status, "dim"))
    weeks = (report.latest_weeks(trend, 3), "dim")
    return Text.assemble(displayable(trend.name, "bold"), "  ", status, "\n ", _cases(trend.cases), " ", weeks)


def _group_row(group: Group) -> Text:
    first = Text.assemble(f"{len(group.numbers):5,}  {sparkline(group):10} ", displayable(group.name, "bold"))
    return Text.assemble(first, "\n ", _cases(group.cases), " ", displayable(group.typical.headline, "dim"))
