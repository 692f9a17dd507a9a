"""tracemine pre-push"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tracemine.cli.output import note

app = typer.Typer(add_completion=False)


@app.command()
def pre_push(
    folder: Annotated[Path, typer.Argument(help="The folder that holds tracemine.toml.")] = Path(),
    hook: Annotated[Path | None, typer.Option(metavar="FILE", help="The hook that this is a line of.")] = None,
) -> None:
    """Run the smoke set on the commits being pushed.

    The hook that `tracemine init --hook` writes calls this. By hand it tests HEAD, without your uncommitted changes.

    \b
    Example:
      tracemine pre-push
    """
    from tracemine.workflows.hook.gate import gate, pushed

    refs = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    if code := gate(folder, pushed(refs.decode(errors="replace"), hook), note):
        raise typer.Exit(code)
    if hook:
        # Git's list can be read only once, and the rest of the hook may need it, as Git LFS does. The hook evaluates
        # this. Quoted, nothing in it is expanded, and a line of four fields cannot end it.
        typer.echo(b"exec <<'REFS'\n%b\nREFS" % refs.rstrip(b"\n") if refs.strip() else b"")
