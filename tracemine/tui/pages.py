"""What the triage screen shows: the list of traces, a trace as blocks for the pager, and the line of progress."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain
from typing import ClassVar, NamedTuple

import textual.message
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.rule import Rule
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tracemine import terminal
from tracemine.models.conversation import Message, ToolCall
from tracemine.models.trace import Observation, Score, Trace
from tracemine.store import cache, ranking
from tracemine.store.labels import Label
from tracemine.store.ranking import Entry
from tracemine.store.readings import Reading
from tracemine.terminal import displayable
from tracemine.text import as_text, count, excerpt
from tracemine.traces.extraction.tree import Step, in_order
from tracemine.traces.phrases import is_write
from tracemine.traces.turns import with_earlier_turns
from tracemine.triage.listing import heat, short_id
from tracemine.triage.search import terms
from tracemine.triage.worklist import Finding, Worklist
from tracemine.tui.pager import Block

MARKS = {"good": ("✓", "green"), "bad": ("✗", "red"), "deferred": ("…", "yellow"), "promoted": ("★", "yellow")}

_FOLDED_CHARACTERS = 1200
_OPEN_CHARACTERS = 50_000
"""Wrapping more than this would freeze the screen."""
_BAR = 10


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

    class Moved(textual.message.Message):
        """The cursor is on another trace."""

    def __init__(self, worklist: Worklist) -> None:
        super().__init__()
        self.worklist = worklist
        self.cursor = 0
        self._entries: dict[int, Entry | None] = {}
        self._findings: dict[str, Finding] = {}
        self._drawn: dict[object, list[Strip]] = {}

    @property
    def current(self) -> Entry | None:
        return self._entry(self.cursor)

    @property
    def _row_height(self) -> int:
        """A tall list has room to put each trace's group on a line of its own."""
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
        why = displayable(entry.group or next(iter(entry.reasons), "nothing suspect"), "dim")
        reading, filing = self._findings[entry.id]
        if filing.mode:
            why = displayable(f"# {filing.mode}{'?' if filing.model else ''} ", "cyan")
            why += displayable(reading.cause if reading else "", "dim")
        elif reading and reading.fault:
            why = displayable(reading.cause, "yellow")
        elif (copies := len(worklist.ranking.groups.get(entry.group or "", ()))) > 1:
            why = Text.assemble((f"{copies:,}× ", "cyan"), why)
        if entry.number in worklist.random and not filing.is_a_persons:
            # Its rank stays out of sight, so that it does not sway the label that the estimate rests on.
            sign, color, why = sign or "?", color if sign else "magenta", Text.assemble(("random sample", "magenta"))
        start = Text.assemble(bar, (f"{sign or f'{min(entry.suspicion, 0.99):.0%}':>3} ", color))
        request = displayable(entry.headline or "(no request found)")
        if self._row_height == 2:
            return [start + request, Text.assemble(bar, "    ", why)]
        why.truncate(width * (3 if reading and reading.fault else 2) // 5, overflow="ellipsis", pad=True)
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
            self._findings = self.worklist.findings([entry.id for entry in self._entries.values() if entry])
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


def status(worklist: Worklist) -> Text:
    (read, groups), given, rate = worklist.progress(), worklist.given(), worklist.failure_rate()
    line = Text()
    if groups:
        filled = _BAR * read // groups
        line = Text.assemble(("━" * filled, "green"), ("━" * (_BAR - filled), "dim"), f" {read}/{groups} groups read  ")
    for mark in ("bad", "good", "deferred"):
        if given[mark]:
            line.append(f"{MARKS[mark][0]} {given[mark]:,} {mark}  ", MARKS[mark][1])
    if rate.read >= 3:
        line.append("failure rate {:.0%}–{:.0%}  ".format(*rate.interval))
    return line.append(count(len(worklist.ranking.order), "trace"), "dim")


def title(view: str, trace: Trace) -> Text:
    return displayable(f"{view} · {excerpt(short_id(trace.id), 36)} · {trace.started_at:%a %d %b %H:%M}")


def page(worklist: Worklist, entry: Entry, trace: Trace, query: str, *, spans: bool) -> list[Block]:
    db = worklist.triage.cache
    reading, _ = finding = worklist.findings([entry.id])[entry.id]
    why = Block(partial(_why, worklist, entry, finding))
    if spans:
        return [why, *_span_tree(cache.get_observations(db, trace.id))]
    whole = with_earlier_turns(trace, cache.get_session(db, trace)) if trace.session_id else trace
    wrong = None if _is_blind(worklist, entry) else reading
    return [why, *_conversation(whole, query, wrong), Block(partial(_about, trace, cache.get_scores(db, trace.id)))]


def similar_page(similar: Sequence[Trace]) -> list[Block]:
    if not similar:
        return [_fixed(Text("No sound trace with a like request is cached. Label one good, or pull more.", "dim"))]
    return _conversation(similar[0], "")


def nothing_to_read(worklist: Worklist) -> list[Block]:
    if worklist.refusal:
        advice = worklist.refusal
    elif worklist.only is None:
        advice = "Every cached trace has been read.\n\nPress a to see them, or quit and run `tracemine pull` for more."
    elif worklist.only:
        advice = "All that match have been read.\n\nPress a to see them, or esc for the whole queue."
    else:
        advice = "No trace matches.\n\nTry fewer words, or press esc for the whole queue."
    return [_fixed(Padding(displayable(advice), (1, 2)))]


class Hanging(NamedTuple):
    """Text with a label in its margin. A table would do the same, at several times the cost of a key press."""

    label: Text
    text: Text
    gap: bool = False
    margin: int = 8

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = console.render_lines(self.text, options.update_width(max(2, options.max_width - self.margin)))
        yield from [Segment.line()] * self.gap
        for index, line in enumerate(lines):
            label = "" if index else self.label.plain
            yield Segment(label.ljust(self.margin), console.get_style(self.label.style or "none"))
            yield from (*line, Segment.line())


def _fixed(content: RenderableType) -> Block:
    return Block(lambda _: content)


def _is_blind(worklist: Worklist, entry: Entry) -> bool:
    return entry.number in worklist.random and entry.number not in worklist.marks


def _why(worklist: Worklist, entry: Entry, finding: Finding, is_open: bool) -> RenderableType:
    label = worklist.labels.get(entry.id, Label())
    lines = [("●", heat(entry.suspicion), reason) for reason in (entry.reasons if is_open else entry.reasons[:4])]
    reading, filing = finding
    if reading and reading.served:
        said = reading.fault or f"{'the user was served' if reading.served == 'yes' else 'unclear'}. {reading.sentence}"
        lines.insert(
            0, ("◆", "yellow" if reading.fault else "dim", f"model: {said}{' (w goes there)' * bool(reading.step)}")
        )
    if filing.mode:
        lines.append(("#", "cyan", f"{filing.mode}{', filed by a model' if filing.model else ''}"))
    if _is_blind(worklist, entry) and not is_open:
        lines = [("?", "magenta", "picked at random, to measure the failure rate and find what the ranking misses")]
    elif not lines:
        like_bad = entry.suspicion >= 0.3 and not label.verdict
        lines = [("○", "dim", "it resembles traces labelled bad" if like_bad else "no sign of failure")]
    if entry.number in worklist.promoted:
        lines.append((*MARKS["promoted"], "promoted to a golden case"))
    if label.mark or label.note:
        lines.append((*MARKS.get(label.mark or "", ("✎", "")), ": ".join(filter(None, (label.mark, label.note)))))
    return Group(
        *(Hanging(Text(sign, color), displayable(text), margin=2) for sign, color, text in lines), Rule(style="dim")
    )


def _conversation(trace: Trace, query: str, reading: Reading | None = None) -> list[Block]:
    sought = " ".join(term.text for term in terms(query) if term.key in ("", "tool") and not term.negated)
    words = re.findall(r"\w\w+", sought)
    by_message = list(_messages(trace.messages, re.compile("|".join(words), re.IGNORECASE) if words else None))
    own = list(chain(*by_message[trace.inherited :]))
    if reading and reading.step and reading.step <= len(own):
        own[reading.step - 1] = _faulted(own[reading.step - 1], reading.fault)
    if not trace.inherited:
        return own
    # Of the history, only the exchange that this trace follows is shown unasked.
    cut = max(0, trace.inherited - 2)
    early, recent = (list(chain(*part)) for part in (by_message[:cut], by_message[cut : trace.inherited]))

    def draw_early(is_open: bool) -> RenderableType:
        sign = "▾" if is_open else "▸"
        rule = Rule(f"{sign} {count(cut, 'earlier message')}" if cut else "earlier turn", style="dim", align="left")
        return Group(rule, *(block.draw(False) for block in early if is_open))

    history = Block(draw_early, any(block.notable for block in early))
    return [history, *recent, _fixed(Rule("this trace", style="dim", align="left")), *own]


def _faulted(block: Block, fault: str) -> Block:
    remark = Hanging(Text("◆ model", "yellow"), displayable(fault, "yellow"))
    return Block(lambda is_open: Group(remark, block.draw(is_open)), notable=True, wrong=True)


def _messages(messages: Sequence[Message], sought: re.Pattern[str] | None) -> Iterator[list[Block]]:
    turn, last = 0, ""
    for message in messages:
        turn += message.role == "user"
        name, blocks = f"User {turn}" if message.role == "user" else "Agent", []
        for part in message.parts:
            notable = isinstance(part, ToolCall) and (bool(part.error) or is_write(part.name))
            if sought:
                notable = bool(sought.search(part if isinstance(part, str) else as_text(vars(part))))
            blocks.append(Block(partial(_part, name if name != last else "", part, sought), notable))
            last = name
        yield blocks


def _part(speaker: str, part: str | ToolCall, sought: re.Pattern[str] | None, is_open: bool) -> RenderableType:
    is_user = speaker.startswith("User")
    if isinstance(part, str):
        text = _clipped(displayable(part, "cyan" if is_user else ""), is_open)
    else:
        text = _clipped(terminal.tool_call(part, folded=not is_open), is_open)
        text.no_wrap, text.overflow = not is_open, "fold" if is_open else "ellipsis"
    if sought:
        text.highlight_regex(sought, "reverse")
    return Hanging(Text(speaker, "bold cyan" if is_user else "bold green"), text, gap=is_user and speaker != "User 1")


def _clipped(text: Text, is_open: bool) -> Text:
    most = _OPEN_CHARACTERS if is_open else _FOLDED_CHARACTERS
    if len(text) <= most:
        return text
    way = "`tracemine show --full` prints them" if is_open else "enter opens them"
    return text[:most].append(f"… {count(len(text) - most, 'more character')}: {way}", "dim italic")


def _about(trace: Trace, scores: Sequence[Score], is_open: bool) -> RenderableType:
    lines = [Text(), *terminal.remarks(trace, scores, folded=not is_open), *terminal.facts(trace)]
    if trace.system:
        lines.append(displayable(f"System prompt: {trace.system if is_open else excerpt(trace.system, 60)}", "dim"))
    return _clipped(Text("\n").join(lines), is_open)


def _span_tree(observations: Sequence[Observation]) -> Iterator[Block]:
    steps = in_order(observations)
    start = min(step.row.started_at for step in steps)
    whole = max((step.row.ended_at or step.row.started_at) - start for step in steps).total_seconds()
    depths: dict[Step | None, int] = {None: -1}
    for step in steps:
        depths[step] = depths[step.parent] + 1
        yield Block(partial(_span, step, min(depths[step], 10), start, max(whole, 0.001)), step.row.level == "ERROR")


def _span(step: Step, depth: int, start: datetime, whole: float, is_open: bool) -> RenderableType:
    row, failed = step.row, step.row.level == "ERROR"
    seconds = max(0, ((row.ended_at or row.started_at) - row.started_at).total_seconds())
    before = min(_BAR - 1, int(_BAR * (row.started_at - start).total_seconds() / whole))
    bar = ("·" * before + "█" * max(1, round(_BAR * seconds / whole))).ljust(_BAR, "·")[:_BAR]
    line = Text.assemble(
        (bar, "red" if failed else "blue"),
        (f" {seconds:6.1f}s " if row.ended_at else " running ", "dim"),
        "  " * depth,
        ("✗ ", "red") if failed else "▾ " if is_open else "▸ ",
        displayable(excerpt(step.name, 60), "bold red" if failed else "bold"),
        displayable(f" {row.type.lower()} {row.model or ''} {excerpt(row.status_message or '')}", "dim"),
        no_wrap=True,
        overflow="ellipsis",
    )
    if not is_open:
        return line
    sides = {"status": row.status_message, "input": step.input, "output": step.output, "meta": row.metadata}
    shown = {side: _clipped(displayable(terminal.spread(value)), is_open) for side, value in sides.items() if value}
    return Group(line, *(Hanging(Text(side, "dim"), text) for side, text in shown.items()))
