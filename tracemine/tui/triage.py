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
from textual.binding import Binding, BindingType
from textual.containers import Container, Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import Footer, Input, Static

from tracemine.export import trace_link
from tracemine.models.trace import Trace
from tracemine.store import cache
from tracemine.store.labels import Mark
from tracemine.terminal import displayable
from tracemine.text import count, printable
from tracemine.triage.groups import Group, overview
from tracemine.triage.labelling import open_triage
from tracemine.triage.worklist import Ranking, Worklist
from tracemine.tui import pages
from tracemine.tui.app import FullScreen
from tracemine.tui.dialogs import Help, Line
from tracemine.tui.pager import Pager
from tracemine.tui.pages import Queue

# A key that text follows has priority, or letters that arrive right behind it would label traces.
DECIDE: list[BindingType] = [
    Binding("g", "label('good')", "good", tooltip="Label it good"),
    Binding("b", "label('bad')", "bad", tooltip="Label it bad"),
    Binding("d", "label('deferred')", "defer", tooltip="Leave it for the end of the queue", show=False),
    Binding("n", "note", tooltip="Write a note on it", show=False, priority=True),
    Binding("f", "file", "file", tooltip="File it under a failure mode, or make one from the note", priority=True),
    Binding("p", "promote(False)", "promote", tooltip="Make a case that catches this bug"),
    Binding("P", "promote(True)", tooltip="Make a case that keeps this good behaviour", show=False),
    Binding("B", "label_group", tooltip="Label every unread trace of its group bad", show=False),
    Binding("u", "undo", "undo", tooltip="Take back the last label, note or filing"),
]
READ: list[BindingType] = [
    Binding("enter,l,right", "read", "read", tooltip="Move into the trace"),
    Binding("escape,h,left", "back", "back", tooltip="Back to the queue; then clear the search"),
    Binding("space,ctrl+d", "page(1)", tooltip="Scroll the trace down", show=False),
    Binding("backspace,ctrl+u", "page(-1)", tooltip="Scroll the trace up", show=False),
    Binding("e", "notable", tooltip="Go to its next error, change or search hit", show=False),
    Binding("w", "wrong", tooltip="Go to the step that a model found wrong", show=False),
    Binding("x", "open_all", tooltip="Open or fold everything", show=False),
    Binding("t", "spans", tooltip="Switch between the conversation and the span tree", show=False),
    Binding("s", "compare", tooltip="Show a similar good trace alongside", show=False),
    Binding("z", "zoom", tooltip="Give the trace the whole screen", show=False),
    Binding("o", "open", tooltip="Open it in Langfuse", show=False),
    Binding("y", "copy", tooltip="Copy its id", show=False),
]
FIND: list[BindingType] = [
    Binding("slash", "search", "search", tooltip="Search and filter", priority=True),
    Binding("m", "modes", tooltip="List the failure modes and the groups; read, rename, merge or split", show=False),
    Binding("a", "show_done", tooltip="Show or hide what is labelled or promoted", show=False),
    Binding("question_mark", "help", "keys", tooltip="This list"),
    Binding("q", "app.quit", "quit", tooltip="Quit. Everything is saved as you go"),
]


_NEED_A_TRACE = {"label", "note", "file", "promote", "label_group", "compare", "open", "copy", "read"}


@dataclass
class Learned(Message):
    ranking: Ranking


class TriageScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [*DECIDE, *READ, *FIND]
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (110, "-wide")]  # noqa: RUF012
    AUTO_FOCUS = "Queue"

    def __init__(self, worklist: Worklist, query: str) -> None:
        super().__init__()
        self.worklist = worklist
        self.queue, self.pager, self.beside = Queue(worklist), Pager("trace"), Pager("beside")
        self.search = Input(placeholder="words, -word, tool:NAME, mode:NAME, is:bad ...", id="search", compact=True)
        self._first_query = query
        self.trace: Trace | None = None
        self._group: Group | None = None
        self._spans = self._learning = self._unlearned = False

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        yield self.search
        with Container(id="panes"):
            yield self.queue
            yield Horizontal(self.pager, self.beside, id="reading")
        yield Footer(compact=True)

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
            return self.focused is not self.queue or self.worklist.only is not None or self.has_class("comparing")
        return action not in _NEED_A_TRACE or (
            self.trace is not None and (action, self.focused) != ("read", self.pager)
        )

    @on(Queue.Moved)
    def _show(self) -> None:
        entry = self.queue.current
        self.trace = entry and cache.get_trace(self.worklist.triage.cache, entry.id)
        if entry and self.trace:
            self.pager.border_title = pages.title("Spans" if self._spans else "Conversation", self.trace)
            self.pager.show(pages.page(self.worklist, entry, self.trace, self.search.value, spans=self._spans))
        else:
            self.pager.border_title = ""
            self.pager.show(pages.nothing_to_read(self.worklist))
        if self.has_class("comparing"):
            similar = self.worklist.triage.similar_good(self.trace, 1) if self.trace else []
            self.beside.border_title = pages.title("Similar and sound", similar[0]) if similar else ""
            self.beside.show(pages.similar_page(similar))
        self._show_progress()

    def _show_progress(self) -> None:
        rows, scope = len(self.worklist.rows), "Queue" if self.worklist.hide_done else "All traces"
        self.queue.border_title = displayable(self._group.name if self._group else scope)
        self.queue.border_subtitle = f"m modes · {self.queue.cursor + 1:,} of {rows:,}" if rows else ""
        self.query_one("#status", Static).update(pages.status(self.worklist), layout=False)

    def action_label(self, mark: Mark) -> None:
        if entry := self.queue.current:
            self.worklist.label([entry.number], mark)
            self._move_on()

    def action_label_group(self) -> None:
        entry = self.queue.current
        members = self.worklist.ranking.groups.get(entry.group or "", []) if entry else []
        if not (unread := [number for number in members if not self.worklist.is_done(number)]):
            self.notify("This trace is in no group that has unread traces.")
            return
        self.worklist.label(unread, "bad")
        self.notify(f"Labelled {count(len(unread), 'trace')} bad. Press u to take that back.")
        self._move_on()

    def action_note(self) -> None:
        if not (entry := self.queue.current):
            return

        def save(note: str | None) -> None:
            if note is not None:
                self.worklist.label([entry.number], self.worklist.marks.get(entry.number), note)
                self._show()

        label = self.worklist.labels.get(entry.id)
        self.app.push_screen(Line("Note", label.note if label else "", "What went right or wrong"), save)

    def action_file(self) -> None:
        from tracemine.tui.modes import Choice, Picker, named, two_lines

        if not (entry := self.queue.current) or not (trace := self.trace):
            return
        modes = self.worklist.triage.modes
        nearest, said = [name for name, _ in modes.nearest([trace.id])[trace.id]], modes.description(trace.id)
        is_filed = self.worklist.findings([trace.id])[trace.id].filing.mode

        def file(name: str | None) -> None:
            self.worklist.file(entry.number, trace, name)
            self.queue.reload()
            self._move_on() if name else self._show()

        def make(typed: str) -> None:
            file(name := modes.make(typed, "", [trace]))
            self.notify(printable(f"Added to modes.yaml: {name}"), markup=False)

        def choices(typed: str) -> list[Choice]:
            found = named(modes, nearest, typed, file)
            if (typed or said) and not modes.catalogue.current(typed):
                title = displayable(f"+ New mode: {typed}" if typed else "+ New mode from this", "green")
                found.append((two_lines(title, said or typed), lambda: make(typed)))
            if is_filed and not typed:
                found.append((displayable("None of these"), lambda: file(None)))
            return found

        self.app.push_screen(Picker("File under", "Type to narrow, or to name a new mode", choices))

    def action_undo(self) -> None:
        if touched := self.worklist.undo():
            if touched[0] not in self.worklist.rows:
                self.worklist.rows.insert(self.queue.cursor, touched[0])
            self.queue.move_to(self.worklist.rows.index(touched[0]))
            self._relearn()
        else:
            self.notify("There is nothing to take back.")

    def action_promote(self, good: bool) -> None:
        from tracemine.tui.promote import PromoteScreen

        if not (entry := self.queue.current) or not self.trace:
            return

        def saved(path: Path | None) -> None:
            if path:
                self.worklist.promoted.add(entry.number)
                self.worklist.label([entry.number], "good" if good else "bad")
                self.notify(printable(f"Saved {path.parent.name}/{path.name}"), markup=False)
                self._move_on()

        self.app.push_screen(PromoteScreen(self.worklist.triage.project, self.trace, good=good), saved)

    def _move_on(self) -> None:
        rows, row = self.worklist.rows, self.queue.cursor
        unread = next((at for at in range(row + 1, len(rows)) if not self.worklist.is_done(rows[at])), None)
        if unread is None:
            self.notify(
                f"That was the last. Press {'q to quit' if self.worklist.only is None else 'esc for the rest'}."
            )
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
        with open_triage(self.worklist.triage.project) as triage:
            self.post_message(Learned(Ranking.of(triage)))

    @on(Learned)
    def _reorder(self, learned: Learned) -> None:
        self.worklist.ranking, self._learning = learned.ranking, False
        self.worklist.arrange(keep=self.queue.cursor + 1)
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
            self._group, self.search.value = None, ""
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

    def action_wrong(self) -> None:
        if self.pager.next_notable(wrong=True):
            self.pager.focus()
        else:
            self.notify("No step is marked here. `tracemine read` has a model find the first wrong one.")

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
        if not (keys := self.worklist.triage.project.langfuse) or keys.doubt or not self.trace:
            self.notify("Set LANGFUSE_BASE_URL and the two keys in .env, so that tracemine knows where Langfuse is.")
            return
        url = trace_link(keys, self.trace)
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
        self.set_focus(self.search)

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
        from tracemine.tui.modes import ModeList

        def chosen(row: str | Group | None) -> None:
            if isinstance(row, str):
                self._group, self.search.value = None, f'mode:"{row}"'
                self.add_class("searching")
            elif row:
                self._group = row
            self._filter() if row else self.queue.reload()
            self._show()
            self.queue.focus()

        triage = self.worklist.triage
        self.app.push_screen(ModeList(triage.modes, overview(triage)), chosen)

    def action_show_done(self) -> None:
        self.worklist.hide_done = not self.worklist.hide_done
        self._filter()

    def _filter(self) -> None:
        self.worklist.narrow(self.search.value, self._group.numbers if self._group else None)
        self.queue.reload()
        self.queue.move_to(0)
        if self.focused is not self.search:
            self.refresh_bindings()

    def action_help(self) -> None:
        sections = {"Decide": DECIDE, "Find": [*FIND, *FullScreen.BINDINGS], "Read": READ}
        self.app.push_screen(Help({**sections, "In the queue": Queue.BINDINGS, "In the trace": Pager.BINDINGS}))


class TriageApp(FullScreen[None]):
    CSS_PATH = "triage.tcss"

    def __init__(self, worklist: Worklist, query: str = "") -> None:
        super().__init__()
        self._worklist, self._query = worklist, query
        # Each full collection would walk all that is loaded by now, and hold up a key for 50 ms.
        gc.freeze()

    def get_default_screen(self) -> TriageScreen:
        return TriageScreen(self._worklist, self._query)
