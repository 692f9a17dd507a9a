"""The promote screen: tick checks, watch the proof, correct the redaction, save."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.message import Message
from textual.screen import Screen
from textual.suggester import SuggestFromList
from textual.widgets import Footer, Input, OptionList, Static, TextArea

from tracemine.cases.files import case_yaml
from tracemine.checks import Checks, holding
from tracemine.config import Project
from tracemine.errors import InputError, TracemineError
from tracemine.models.trace import Trace
from tracemine.promote import Options, Promotion, Proposal
from tracemine.promotion.draft import drafted
from tracemine.promotion.reading import from_reading
from tracemine.promotion.suggest import Suggestion, suggestions
from tracemine.promotion.typed_checks import described, line_of_checks, merged, yaml_checks
from tracemine.promotion.vetting import always_allow, in_context
from tracemine.terminal import displayable
from tracemine.text import excerpt, printable
from tracemine.tui.app import FullScreen

_MOST_DOUBTS = 100
_PANES_HINT = "tab goes to the next pane. In the case, m replaces and r restores the value under the cursor."
_CHECK_HINT = "must_call: create_refund · must_not_include: I cannot · or a rubric sentence"

_MOVES: list[BindingType] = [Binding("j", "cursor_down", show=False), Binding("k", "cursor_up", show=False)]
# The n of a \n escape is no part of the word after it.
_VALUE = re.compile(r"(?<!\\)\w(?:[\w@.+-]*\w)?")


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


class DoubtList(OptionList):
    """The values that may be personal, each in its context."""

    BINDINGS: ClassVar[list[BindingType]] = [
        *_MOVES,
        Binding("space,enter,r", "screen.settle('keep')", "keep"),
        Binding("m", "screen.settle('mark')", "replace"),
        Binding("w", "screen.settle('allow')", "always allow"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.values: list[str] = []

    def show(self, contexts: Mapping[str, tuple[str, str]], total: int) -> None:
        place, self.values = self.highlighted or 0, list(contexts)
        self.border_title = f"May be personal · {total} · v to look"
        with self.prevent(OptionList.OptionHighlighted):
            self.set_options(
                displayable(f"{before:>30}", "dim") + displayable(value, "bold underline") + displayable(after, "dim")
                for value, (before, after) in contexts.items()
            )
            self.highlighted = min(place, len(contexts) - 1) if contexts else None
        self.display = bool(contexts)


class PromoteScreen(Screen[Path | None]):
    """Dismisses with the saved file, or with None. Slow work runs off the screen's thread, one step at a time."""

    CSS_PATH = "promote.tcss"
    AUTO_FOCUS = "CheckList"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "add", "add"),
        Binding("left_square_bracket", "turn(-1)", "turn", key_display="[ ]"),
        Binding("right_square_bracket", "turn(1)", show=False),
        Binding("r", "restore", "restore"),
        Binding("m", "mark", "mark a miss"),
        Binding("s,y", "save", "save"),
        Binding("escape,q", "back", "back"),
        Binding("question_mark", "help", "keys"),
        Binding("v", "look", "values that may be personal", show=False),
        Binding("d", "draft", "have a model draft the checks", show=False),
        Binding("i", "name", "id", show=False),
        Binding("t", "tag", "tags", show=False),
        Binding("c", "critical", "critical", show=False),
        Binding("g", "good", "bug or right reply", show=False),
    ]

    def __init__(self, project: Project, trace: Trace, good: bool = False) -> None:
        super().__init__()
        self._project, self._trace = project, trace
        self.options = Options(good=good)
        self.proposal: Proposal | None = None
        self._one_at_a_time = asyncio.Lock()
        self._answer: Callable[[str], object] = str

    @cached_property
    def promotion(self) -> Promotion:
        """Slow to make, so it is first used off the screen's thread. It exists once there is a proposal."""
        return Promotion(self._project, self._trace, self.options)

    def compose(self) -> ComposeResult:
        self.checks, self.preview, self.changes = CheckList(), Preview(), ChangeList()
        self.doubts = DoubtList()
        self.prompt = Input(id="prompt", select_on_focus=False)
        self.checks.border_title, self.preview.border_title = "Checks", "The case · read it for what was missed"
        yield Static("Promote", id="title")
        yield Static(id="exchange")
        yield self.checks
        yield Horizontal(self.preview, self.changes, id="panes")
        yield self.doubts
        yield self.prompt
        yield Static(id="status")
        yield Footer(show_command_palette=False, compact=True)

    def on_mount(self) -> None:
        self._offer_typed(self.options.checks)
        self._step(self._suggest, "Redacting…")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if self.doubts.has_focus and action in ("add", "turn", "restore"):
            return False  # The footer has no room for these beside the list's own keys.
        return action == "back" or not self.prompt.has_focus

    @on(CheckList.Changed)
    def _on_tick(self) -> None:
        self._change()

    @on(OptionList.OptionHighlighted, "ChangeList")
    def _on_change_highlighted(self) -> None:
        if real := self.changes.current:
            self.preview.go_to(r"\s+".join(map(re.escape, (self.changes.changes[real] or real).split())))

    @on(OptionList.OptionHighlighted, "DoubtList")
    def _on_doubt_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        for value in self.doubts.values[event.option_index :][:1]:
            self.preview.go_to(r"\s+".join(map(re.escape, value.split())))

    @on(Input.Submitted)
    def _on_answer(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            if text := event.value.strip():
                self._answer(text)
        except InputError as error:
            self._say((str(error), "$text-error"))
        else:
            self.prompt.display = False
            self.checks.focus()

    def action_add(self) -> None:
        tools = self.promotion.peers.tool_names if self.proposal else []
        completions = [f"{key}: {name}" for key in holding("calls") for name in tools]
        completions += [f"{key}: " for key in Checks.model_fields]
        self._ask("Check", lambda line: self.checks.tick(line_of_checks(line)), hint=_CHECK_HINT)
        self.prompt.suggester = SuggestFromList(completions)

    def action_draft(self) -> None:
        async def draft(note: str) -> None:
            self.options = await asyncio.to_thread(drafted, self.promotion, self.options, note)
            self._offer_typed(self.options.checks)

        self._ask("What went wrong?", lambda note: self._step(lambda: draft(note), "Drafting…"))

    def action_name(self) -> None:
        self._ask("Id", lambda text: self._change(id=text), hint=self.proposal.case.id if self.proposal else "")

    def action_tag(self) -> None:
        current = " ".join(self.proposal.case.tags) if self.proposal else ""
        self._ask("Tags", lambda text: self._change(tags=tuple(re.split(r"[\s,]+", text))), current)

    def action_critical(self) -> None:
        self._change(critical=not self.options.critical)

    def action_good(self) -> None:
        self.options = replace(self.options, good=not self.options.good)
        self._step(self._suggest)

    def action_turn(self, step: int) -> None:
        if self.proposal:
            turn = (self.options.turn or self.proposal.turn) + step
            self._change(turn=max(1, min(turn, len(self.promotion.cuts))))

    def action_restore(self) -> None:
        real = self.changes.current
        if self.preview.has_focus:
            pointed = self.preview.pointed_at()
            real = next((real for real, new in self.changes.changes.items() if pointed == (new or real)), None)
        elif not self.changes.has_focus:
            # Restoring a value that the person is not looking at would leak it.
            self.changes.focus()
            self._say(("Choose a value with j and k, and press r to keep the real one.", ""))
            return
        if real:
            redaction = self.promotion.redaction
            self._redact(redaction.restore if self.changes.changes[real] else redaction.mark, real)

    def action_mark(self) -> None:
        if self.proposal and self.preview.has_focus and (value := self.preview.pointed_at()):
            self._redact(self.promotion.redaction.mark, value)
        elif self.proposal:
            self._ask("Value to replace", lambda value: self._redact(self.promotion.redaction.mark, value))

    def action_look(self) -> None:
        if self.doubts.values:
            self.doubts.focus()

    def action_settle(self, how: str) -> None:
        """Keep, mark or allow the value in view. Until the list is drawn again, a second press settles the same."""
        redaction = self.promotion.redaction

        def settle(value: str) -> None:
            always_allow(self._project, [value] if how == "allow" else [])
            (redaction.mark if how == "mark" else redaction.keep)(value)

        if self.doubts.highlighted is not None:
            self._redact(settle, self.doubts.values[self.doubts.highlighted])

    def action_save(self) -> None:
        async def save() -> None:
            previewed = self.proposal
            proposal = await asyncio.to_thread(self.promotion.prove, self.options)
            if not proposal.refusal and previewed and proposal.turn != previewed.turn:
                self.options = replace(self.options, turn=proposal.turn)
                self.notify(f"The judge settled on turn {proposal.turn}. Read it, and save again.")
                return
            path = await asyncio.to_thread(self.promotion.save, proposal)
            self.proposal = proposal
            if proposal.case.review:
                self.notify("Git passes over it until `tracemine vet` has settled its list.", severity="warning")
            self.dismiss(path)

        self._step(save, "Proving…")

    def action_back(self) -> None:
        if self.prompt.display:
            self.prompt.display = False
            self.checks.focus()
        else:
            self.dismiss(None)

    def action_help(self) -> None:
        hidden = (key for key in self.BINDINGS if isinstance(key, Binding) and key.description and not key.show)
        self._say((" · ".join(f"{key.key} {key.description}" for key in hidden), ""), (_PANES_HINT, ""))

    def _ask(self, title: str, answer: Callable[[str], object], text: str = "", hint: str = "") -> None:
        self._answer, prompt = answer, self.prompt
        prompt.border_title, prompt.value, prompt.placeholder, prompt.suggester = title, text, hint, None
        prompt.display, prompt.cursor_position = True, len(text)
        self.set_focus(prompt)

    def _offer_typed(self, checks: Checks) -> None:
        for line in reversed(described(checks)):
            self.checks.tick(yaml_checks(line))

    async def _suggest(self) -> None:
        if not self.proposal:
            self.options = await asyncio.to_thread(lambda: from_reading(self.promotion, self.options))
            self._offer_typed(self.options.checks)
        self.checks.offer(await asyncio.to_thread(lambda: suggestions(self.promotion, self.options)))
        self.checks.border_title = "Checks" if self.checks.option_count else "Checks · none to suggest; a adds one"

    def _change(self, **options: Any) -> None:
        self.options = replace(self.options, **options)
        self._step()

    def _redact(self, correct: Callable[[str], None], value: str) -> None:
        self._step(lambda: asyncio.to_thread(correct, value))

    def _step(self, work: Callable[[], Awaitable[None]] | None = None, doing: str = "") -> None:
        """After the steps before it, do the work and show the case as it then stands."""

        async def step() -> None:
            async with self._one_at_a_time:
                if not self.is_active:
                    return
                try:
                    self.options = replace(self.options, checks=self.checks.ticked)
                    if doing:
                        self._say((doing, "dim"))
                    if work:
                        await work()
                    if self.is_active:
                        self._show(*await asyncio.to_thread(self._propose))
                except (TracemineError, OSError) as error:
                    self._say((str(error), "$text-error"))

        self.run_worker(step())

    def _propose(self) -> tuple[Proposal, str]:
        proposal = self.promotion.propose(self.options)
        return proposal, case_yaml(proposal.case)

    def _show(self, proposal: Proposal, text: str) -> None:
        case, moved = proposal.case, not self.proposal or self.proposal.turn != proposal.turn
        self.proposal, changes = proposal, self.promotion.redaction.changes_in(case)
        self.preview.show(text, [stand_in for stand_in in changes.values() if stand_in])
        if moved:
            self.call_after_refresh(self.preview.go_to, "^input:")
        self.changes.show(changes)
        if self.doubts.has_focus and not case.review:
            self.checks.focus()
        self.doubts.show(in_context(case, self.promotion.prompt.wording(case), _MOST_DOUBTS), len(case.review))
        self.changes.border_title = f"Replaced · {sum(map(bool, changes.values()))}"
        facts = [f"turn {proposal.turn} of {len(self.promotion.cuts)}", *case.tags, *["critical"] * case.critical]
        title = ("Keep as right" if self.options.good else "Promote a bug", "bold")
        named = [case.id] if self.options.id or self.options.checks.named_checks else []
        self.query_one("#title", Static).update(Content.assemble(title, printable(" · ".join(["", *facts, *named]))))
        self.query_one("#exchange", Static).update(_exchange(proposal))
        if not self.options.checks.named_checks:
            self._say(("Tick a check with space, or press a to type one.", ""))
            return
        mark, style = (
            ("✓", "$text-success") if proposal.is_proved else ("✗", "$text-error") if proposal.refusal else ("…", "")
        )
        self._say(
            (f"{mark} {proposal.status}", style), *((f"! {warning}", "$text-warning") for warning in proposal.warnings)
        )

    def _say(self, *lines: tuple[str, str]) -> None:
        content = Content("\n").join(Content.assemble((printable(text), style)) for text, style in lines)
        self.query_one("#status", Static).update(content)


def review(promotion: Promotion, options: Options) -> Proposal:
    """Show the screen by itself, and return what it saved."""
    screen = PromoteScreen(promotion.project, promotion.trace)
    screen.options, screen.promotion = options, promotion

    class Review(FullScreen[Path]):
        def on_mount(self) -> None:
            self.push_screen(screen, self.exit)

    if not (Review().run() and screen.proposal):
        raise InputError("Nothing was written.")
    return screen.proposal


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


def _exchange(proposal: Proposal) -> Content:
    case = proposal.case
    reply = case.counterexample or case.example
    assert reply
    calls = "".join(f"{name}() " for name in dict.fromkeys(call.name for call in reply.tool_calls))
    request, answer = (printable(excerpt(text or "(nothing)", 300)) for text in (case.input, reply.output))
    return Content.assemble(("User  ", "bold"), request, ("\nAgent ", "bold"), (printable(calls), "dim"), answer)


class _Row(NamedTuple):
    checks: Checks
    why: str
    ticked: bool


def _change_row(change: tuple[str, str | None]) -> Text:
    real, stand_in = change
    outcome = displayable(f" → {excerpt(stand_in)}", "dim") if stand_in else Text(" kept", "bold")
    return displayable(excerpt(real)) + outcome
