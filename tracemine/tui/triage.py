"""The triage screen: the queue beside the trace being read, and one key for each decision."""

import gc
import os
import sys
import webbrowser
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Container, Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, Input, Static

from tracemine.langfuse_api.links import trace_url
from tracemine.models.trace import Trace
from tracemine.report.terminal import displayable
from tracemine.store import cache
from tracemine.store.labels import Mark
from tracemine.text import count, printable
from tracemine.triage import open_triage
from tracemine.tui import pages
from tracemine.tui.app import FullScreen
from tracemine.tui.dialogs import Help, Modes, Note
from tracemine.tui.pager import Pager
from tracemine.tui.queue import Queue
from tracemine.tui.triage_keys import DECIDE, FIND, READ
from tracemine.workflows.triaging.modes import Mode, overview
from tracemine.workflows.triaging.sitting import Sitting, Standing

_NEED_A_TRACE = {"label", "note", "promote", "label_mode", "compare", "open", "copy", "read"}


@dataclass
class Learned(Message):
    standing: Standing


class TriageScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [*DECIDE, *READ, *FIND]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    AUTO_FOCUS = "Queue"

    def __init__(self, sitting: Sitting, query: str) -> None:
        super().__init__()
        self.sitting = sitting
        self.queue, self.pager, self.beside = Queue(sitting), Pager("trace"), Pager("beside")
        self.search = Input(placeholder="words, user:ID, env:NAME, is:bad ...", id="search", compact=True)
        self._first_query = query
        self.trace: Trace | None = None
        self._mode: Mode | None = None
        self._spans = self._learning = self._unlearned = False

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        yield self.search
        with Container(id="panes"):
            yield self.queue
            yield Horizontal(self.pager, self.beside, id="reading")
        yield Footer()

    def on_mount(self) -> None:
        # An Input cannot be given text until its screen is on the stack.
        self.search.value = self._first_query
        self.set_class(bool(self.search.value), "searching")
        self.pager.border_subtitle = "n note · space more · e errors · s similar · t spans"
        self._show()
        # Loading what labels and promotion need takes longer than a key may, so it happens while the person reads.
        self.set_timer(0.5, lambda: self.run_worker(lambda: import_module("tracemine.tui.promote"), thread=True))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.focused is self.search:
            return action in ("back", "focus_next")
        if action == "back":
            return self.focused is not self.queue or self.sitting.only is not None or self.has_class("comparing")
        return action not in _NEED_A_TRACE or (
            self.trace is not None and (action, self.focused) != ("read", self.pager)
        )

    @on(Queue.Moved)
    def _show(self) -> None:
        entry = self.queue.current
        self.trace = entry and cache.get_trace(self.sitting.triage.cache, entry.id)
        if entry and self.trace:
            self.pager.border_title = pages.title("Spans" if self._spans else "Conversation", self.trace)
            self.pager.show(pages.page(self.sitting, entry, self.trace, self.search.value, spans=self._spans))
        else:
            self.pager.border_title = ""
            self.pager.show(pages.nothing_to_read(self.sitting))
        if self.has_class("comparing"):
            similar = self.sitting.triage.similar_good(self.trace, 1) if self.trace else []
            self.beside.border_title = pages.title("Similar and sound", similar[0]) if similar else ""
            self.beside.show(pages.similar_page(similar))
        self._show_progress()

    def _show_progress(self) -> None:
        rows, scope = len(self.sitting.rows), "Queue" if self.sitting.hide_done else "All traces"
        self.queue.border_title = displayable(self._mode.name if self._mode else scope)
        self.queue.border_subtitle = f"m modes · {self.queue.cursor + 1:,} of {rows:,}" if rows else ""
        self.query_one("#status", Static).update(pages.status(self.sitting))

    def action_label(self, mark: Mark) -> None:
        if entry := self.queue.current:
            self.sitting.label([entry.number], mark)
            self._move_on()

    def action_label_mode(self) -> None:
        entry = self.queue.current
        members = self.sitting.standing.modes.get(entry.mode or "", []) if entry else []
        if not (unread := [number for number in members if not self.sitting.is_done(number)]):
            self.notify("This trace is in no failure mode that has unread traces.")
            return
        self.sitting.label(unread, "bad")
        self.notify(f"Labelled {count(len(unread), 'trace')} bad. Press u to take that back.")
        self._move_on()

    def action_note(self) -> None:
        if not (entry := self.queue.current):
            return

        def save(note: str | None) -> None:
            if note is not None:
                self.sitting.label([entry.number], self.sitting.marks.get(entry.number), note)
                self._show()

        label = self.sitting.labels.get(entry.id)
        self.app.push_screen(Note(label.note if label else ""), save)

    def action_undo(self) -> None:
        if touched := self.sitting.undo():
            if touched[0] not in self.sitting.rows:
                self.sitting.rows.insert(self.queue.cursor, touched[0])
            self.queue.move_to(self.sitting.rows.index(touched[0]))
            self._relearn()
        else:
            self.notify("There is nothing to take back.")

    def action_promote(self, good: bool) -> None:
        from tracemine.tui.promote import PromoteScreen

        if not (entry := self.queue.current) or not self.trace:
            return

        def saved(path: Path | None) -> None:
            if path:
                self.sitting.promoted.add(entry.number)
                self.sitting.label([entry.number], "good" if good else "bad")
                self.notify(printable(f"Saved {path.parent.name}/{path.name}"), markup=False)
                self._move_on()

        self.app.push_screen(PromoteScreen(self.sitting.triage.project, self.trace, good=good), saved)

    def _move_on(self) -> None:
        rows, row = self.sitting.rows, self.queue.cursor
        unread = next((at for at in range(row + 1, len(rows)) if not self.sitting.is_done(rows[at])), None)
        if unread is None:
            self.notify(f"That was the last. Press {'q to quit' if self.sitting.only is None else 'esc for the rest'}.")
        self.queue.move_to(row if unread is None else unread)
        self._relearn()

    def _relearn(self) -> None:
        """Reorder the rest of the queue by the labels so far, in the background and one job at a time."""
        self._unlearned = self._learning
        if not self._learning:
            self._learning = True
            self._learn()

    @work(thread=True)
    def _learn(self) -> None:
        with open_triage(self.sitting.triage.project) as triage:
            self.post_message(Learned(Standing.of(triage)))

    @on(Learned)
    def _reorder(self, learned: Learned) -> None:
        self.sitting.standing, self._learning = learned.standing, False
        self.sitting.arrange(keep=self.queue.cursor + 1)
        self.queue.reload()
        self._show_progress()
        if self._unlearned:
            self._relearn()

    def action_read(self) -> None:
        self.pager.focus()

    def action_back(self) -> None:
        if self.focused not in (self.queue, self.search):
            self.remove_class("zoomed")
        elif self.focused is self.queue and self.has_class("comparing"):
            self.remove_class("comparing")
        else:
            self.remove_class("searching")
            self._mode, self.search.value = None, ""
            self._filter()
        self.queue.focus()
        self.refresh_bindings()

    def action_page(self, pages: int) -> None:
        for pager in (self.pager, self.beside):
            pager.page(pages)

    def action_notable(self) -> None:
        if self.pager.next_notable():
            self.pager.focus()
        else:
            self.notify("This trace has no error, change or search hit.")

    def action_open_all(self) -> None:
        for pager in (self.pager, self.beside):
            pager.open_all()

    def action_spans(self) -> None:
        self._spans = not self._spans
        self._show()

    def action_compare(self) -> None:
        self.toggle_class("comparing")
        self._show()
        self.refresh_bindings()

    def action_zoom(self) -> None:
        self.toggle_class("zoomed")
        (self.pager if self.has_class("zoomed") else self.queue).focus()

    def action_open(self) -> None:
        if not (keys := self.sitting.triage.project.langfuse) or keys.doubt or not self.trace:
            self.notify("Set LANGFUSE_BASE_URL and the two keys in .env, so that tracemine knows where Langfuse is.")
            return
        url = trace_url(keys.base_url, self.trace.id, self.trace.project_id)
        self.app.copy_to_clipboard(url)
        self.notify(printable(url), title="Link copied", markup=False)
        # With no desktop, Python would start a text browser on this very terminal.
        if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
            self.run_worker(lambda: webbrowser.open(url), thread=True)

    def action_copy(self) -> None:
        if self.trace:
            self.app.copy_to_clipboard(self.trace.id)
            self.notify(printable(self.trace.id), title="Id copied", markup=False)

    def action_search(self) -> None:
        self.add_class("searching").remove_class("zoomed")
        self.search.focus()

    @on(Input.Submitted)
    def _end_search(self) -> None:
        self.set_class(bool(self.search.value), "searching")
        self.queue.focus()

    @on(Input.Changed)
    def _typed(self, event: Input.Changed) -> None:
        # Typing outruns searching, so a query that is already out of date is skipped.
        if event.value == self.search.value:
            self._filter()

    def action_modes(self) -> None:
        def chosen(mode: Mode | None) -> None:
            if mode:
                self._mode = mode
                self._filter()
                self.queue.focus()

        self.app.push_screen(Modes(overview(self.sitting.triage)), chosen)

    def action_show_done(self) -> None:
        self.sitting.hide_done = not self.sitting.hide_done
        self._filter()

    def _filter(self) -> None:
        self.sitting.narrow(self.search.value, self._mode.numbers if self._mode else None)
        self.queue.reload()
        self.queue.move_to(0)
        self.refresh_bindings()

    def action_help(self) -> None:
        sections = {"Decide": DECIDE, "Find": [*FIND, *FullScreen.BINDINGS], "Read": READ}
        self.app.push_screen(Help({**sections, "In the queue": Queue.BINDINGS, "In the trace": Pager.BINDINGS}))


class TriageApp(FullScreen[None]):
    CSS_PATH = "triage.tcss"

    def __init__(self, sitting: Sitting, query: str = "") -> None:
        super().__init__()
        self._sitting, self._query = sitting, query
        # Each full collection would walk all that is loaded by now, and hold up a key for 50 ms.
        gc.freeze()

    def get_default_screen(self) -> TriageScreen:
        return TriageScreen(self._sitting, self._query)
