"""The `tracemine` command. Each stage of the loop is a module here, whose commands parse, call and print.

A command imports its workflow inside its own body, so that --help and shell completion load only typer.
"""

import gc
import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tracemine.cli.output import note, say
from tracemine.errors import Exit, TracemineError

STAGES = {
    "Start": ("demo", "init", "doctor"),
    "1. Get traces": ("pull", "import", "forget"),
    "2. Find the bugs": ("triage", "traces", "show", "label", "read", "modes", "scan"),
    "3. Make them cases": ("promote", "vet", "lint", "redact"),
    "4. Run the cases": ("run", "trial", "review", "judge", "mcp", "pre-push"),
    "5. Follow the results": ("history", "compare", "report", "accept", "push", "dataset"),
}
_MODULES = dict(zip(STAGES, ("start", "traces", "triage", "cases", "run", "results"), strict=True))
_MODULE_OF = {name: _MODULES[stage] for stage, names in STAGES.items() for name in names}
# Apart from their stage, so that `traces` does not wait for a dozen more commands to be built.
_MODULE_OF |= {"read": "modes", "modes": "modes"}


class _Commands(TyperGroup):
    """Loads a command when it is named, and lists them all by stage."""

    def list_commands(self, ctx: Any) -> list[str]:
        return [name for names in STAGES.values() for name in names]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return _commands_in(_MODULE_OF[cmd_name])[cmd_name] if cmd_name in _MODULE_OF else None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for stage, names in STAGES.items():
            modules = {_MODULE_OF[name] for name in names}
            commands = {name: command for module in modules for name, command in _commands_in(module).items()}
            with formatter.section(stage):
                formatter.write_dl([(f"{name:8}", commands[name].get_short_help_str(100)) for name in names])


def _commands_in(module: str) -> Any:
    stage_app = import_module(f"tracemine.cli.{module}").app
    stage_app.rich_markup_mode = None
    return typer.main.get_group(stage_app).commands


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"tracemine {version('tracemine')}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Turn production bugs traced in Langfuse into private, replayable regression cases.

    \b
    Example:
      tracemine demo
    """


def main(args: Sequence[str] | None = None) -> None:
    """Run a command and exit with its code."""
    # Commands build many small objects and few cycles, so collecting at the default pace wastes a tenth of their time.
    gc.set_threshold(100_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        typer.main.get_command(app).main(args, prog_name="tracemine")
    except TracemineError as error:
        note(f"Error: {error}", "red")
        sys.exit(error.exit_code)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"Error: {place}{error.strerror or error}. Check the path, its permissions and the free space.", "red")
        sys.exit(Exit.UNFINISHED)
    except Exception:
        from tracemine.config import load_project
        from tracemine.store.damage import damage_in

        if not (damage := damage_in(load_project().state)):
            raise
        note(f"Error: {damage}", "red")
        sys.exit(Exit.UNFINISHED)
