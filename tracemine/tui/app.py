"""What every full-screen view shares."""

import os
from typing import Any, ClassVar, TypeVar

from rich.color import parse_rgb_hex
from rich.terminal_theme import TerminalTheme
from textual.app import App
from textual.binding import Binding, BindingType
from textual.worker import WorkerFailed

Result = TypeVar("Result")

# In Textual's own dark palette, magenta is the same as red, so every tool call would look like an error.
_DARK_COLORS = TerminalTheme(
    (18, 18, 18),
    (224, 224, 224),
    list(map(parse_rgb_hex, ("1e1e1e", "f7768e", "9ece6a", "e0af68", "7aa2f7", "bb9af7", "7dcfff", "c0caf5"))),
)


class FullScreen(App[Result]):
    """An app that leaves its errors to the command, since Textual's own report prints trace text."""

    TITLE = "tracemine"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("T", "toggle_dark", "Switch between dark and light", show=False)]
    failure: BaseException | None = None

    def on_load(self) -> None:
        self.ansi_theme_dark = _DARK_COLORS
        # Terminals that report their colours do so as "foreground;background", where 7 and 15 are white.
        if os.environ.get("COLORFGBG", "").endswith((";7", ";15")) and "TEXTUAL_THEME" not in os.environ:
            self.theme = "textual-light"

    def run(self, **options: Any) -> Result | None:
        result = super().run(**options)
        if self.failure:
            raise self.failure
        return result

    def _handle_exception(self, error: Exception) -> None:
        self.failure = error.error if isinstance(error, WorkerFailed) else error
        self.exit()
