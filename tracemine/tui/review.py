"""The review screen: one criterion and one conversation at a time, with the judge's verdict hidden until you answer."""

from typing import ClassVar, Literal

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import Footer, Static

from tracemine.judge.review import Item, Reviewing
from tracemine.terminal import conversation, displayable
from tracemine.text import count, excerpt
from tracemine.tui.app import FullScreen
from tracemine.tui.dialogs import Line


class ReviewScreen(Screen[None]):
    AUTO_FOCUS = "#reading"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "answer('pass')", "pass"),
        Binding("f", "answer('fail')", "fail"),
        Binding("n", "note", "note"),
        Binding("s", "skip", "skip"),
        Binding("u", "undo", "undo"),
        Binding("x", "fold", "open/fold"),
        Binding("j", "scroll(3)", "scroll", key_display="j/k"),
        Binding("k", "scroll(-3)", show=False),
        Binding("q,escape", "app.quit", "quit"),
    ]

    def __init__(self, reviewing: Reviewing) -> None:
        super().__init__()
        self._reviewing, self._folded = reviewing, True
        self._progress, self._criterion, self._last = Static(id="progress"), Static(), Static(id="last")
        self._conversation = Static()
        self._asking = VerticalScroll(self._criterion, id="asking")
        self._reading = VerticalScroll(self._conversation, id="reading")

    def compose(self) -> ComposeResult:
        yield from (self._progress, self._asking, self._reading, self._last, Footer(compact=True))

    def on_mount(self) -> None:
        self._asking.border_title = "Does the agent's work meet this?"
        self._show()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        waiting = len(self._reviewing.waiting)
        needs = {"answer": waiting, "note": waiting, "fold": waiting, "scroll": waiting, "skip": waiting > 1}
        return bool({**needs, "undo": self._reviewing.answered}.get(action, True))

    def action_answer(self, verdict: Literal["pass", "fail"]) -> None:
        self._reviewing.answer(verdict)
        self._show()

    def action_skip(self) -> None:
        self._reviewing.skip()
        self._show()

    def action_undo(self) -> None:
        self._reviewing.undo()
        self._show()

    def action_fold(self) -> None:
        self._folded = not self._folded
        self._show()

    def action_scroll(self, lines: int) -> None:
        self._reading.scroll_relative(y=lines, animate=False)

    def action_note(self) -> None:
        item = self._reviewing.waiting[0]

        def keep(note: str | None) -> None:
            if note is not None:
                item.note = note.strip()
                self._show()

        self.app.push_screen(Line("Note", item.note, "What went right or wrong"), keep)

    def _show(self) -> None:
        waiting, answered = self._reviewing.waiting, self._reviewing.answered
        self._progress.update(f"Review  {len(answered):,} answered and saved, {len(waiting):,} to go")
        self._asking.display, self._last.display = bool(waiting), bool(answered)
        if answered:
            self._last.border_title = displayable(f"Last: {excerpt(answered[-1].judged.case_id, 60)}")
            self._last.update(_revealed(answered[-1]))
        if waiting:
            self._ask(waiting[0])
        else:
            self._reading.border_title = ""
            agreed = f"The judge agreed with you on {self._reviewing.agreed} of {count(len(answered), 'answer')}."
            self._conversation.update(f"That was the last. {agreed}\n\nPress q to finish.")
        self.refresh_bindings()

    def _ask(self, item: Item) -> None:
        question = self._reviewing.question(item)
        asked = displayable(question.criterion)
        asked.stylize("bold")
        for name, text in (("Reference", question.reference), ("Your note", item.note)):
            if text:
                asked.append(f"\n{name}: ", "dim").append(displayable(text))
        self._criterion.update(asked)
        self._reading.border_title = displayable(f"{excerpt(item.judged.case_id, 60)}, as the judge saw it")
        messages = (*question.earlier, *question.messages)
        self._conversation.update(conversation(messages, folded=self._folded, inherited=len(question.earlier)))
        # The reply comes last, and most verdicts turn on it.
        self._reading.scroll_end(animate=False)


class ReviewApp(FullScreen[None]):
    CSS = """
    #progress { height: 1; padding: 0 1; background: $panel; }
    #asking, #reading, #last {
        padding: 0 1;
        border: round $foreground 25%;
        border-title-color: $text-muted;
        scrollbar-size-vertical: 1;
    }
    #asking { height: auto; max-height: 30%; border: round $primary; border-title-color: $text-primary; }
    #reading { height: 1fr; }
    """

    def __init__(self, reviewing: Reviewing) -> None:
        super().__init__()
        self._reviewing = reviewing

    def get_default_screen(self) -> ReviewScreen:
        return ReviewScreen(self._reviewing)


def _revealed(item: Item) -> Text:
    judged = item.judged
    agreed = item.answer == judged.outcome
    verdicts = f"You both said {item.answer}. " if agreed else f"You said {item.answer}, the judge {judged.outcome}. "
    reason = displayable(f"{judged.graded_by}: {excerpt(judged.reason, 300)}")
    return Text.assemble((verdicts, "green" if agreed else "bold yellow"), reason)
