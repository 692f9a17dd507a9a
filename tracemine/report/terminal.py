"""The terminal. Whatever passes through here is shown as text, never as markup or control codes."""

from rich.console import Console
from rich.text import Text

from tracemine.text import printable


def displayable(untrusted: str, style: str = "") -> Text:
    """Return text that is safe in a table, a panel or a widget."""
    return Text(printable(untrusted), style=style)


def console(*, stderr: bool = False) -> Console:
    """Return a console on which even a bare string is not markup."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)
