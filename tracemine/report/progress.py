"""A run's progress bar, drawn only on a terminal."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tracemine.run import Listener


@contextmanager
def watching(note: Callable[[str], None], quiet: bool) -> Iterator[Listener]:
    """Yield a listener that shows a run on stderr."""
    if quiet or not sys.stderr.isatty():
        yield Listener(note=note)
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    from tracemine.report.terminal import console, displayable

    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    with Progress(*columns, console=console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)

        def progress(tally: Counter[str], total: int) -> None:
            counts = "  ".join(f"{tally[outcome]} {outcome}" for outcome in ("pass", "fail", "error") if tally[outcome])
            bar.update(task, completed=tally.total(), total=total, description=counts)

        yield Listener(progress, lambda line: bar.console.print(displayable(line)))
