"""The commands that make and check cases."""

import atexit
import gc
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tracemine.cli.output import JsonFlag, is_interactive, note, print_json, say
from tracemine.errors import InputError
from tracemine.text import printable

if TYPE_CHECKING:
    from tracemine.cases.case import Case
    from tracemine.config import Project
    from tracemine.promote import Options, Promotion, Proposal


app = typer.Typer(add_completion=False)

Repeated = list[str] | None
_VET = "tracemine vet {} --mark PERSONAL_VALUE --keep-rest"


def _option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Mark = Annotated[Repeated, _option("VALUE", "Replace a value with an invented one.")]
Allow = Annotated[Repeated, _option("VALUE", "Keep a value, here and in every later case.")]
KeepRest = Annotated[bool, typer.Option("--keep-rest", help="Keep the other listed values, once you have read them.")]


@app.command()
def promote(
    trace: Annotated[str, typer.Argument(help="An id, a unique prefix or a Langfuse URL.")],
    case_id: Annotated[str | None, _option("ID", "The case's id and file name.", "--id")] = None,
    must_call: Annotated[Repeated, _option("CALL", "A tool's name, or {name: ..., args: {...}}.")] = None,
    must_not_call: Annotated[Repeated, _option("CALL", "A call that must not be attempted.")] = None,
    must_include: Annotated[Repeated, _option("TEXT", "A phrase that the answer has.")] = None,
    must_not_include: Annotated[Repeated, _option("TEXT", "A phrase that the answer lacks.")] = None,
    rubric: Annotated[Repeated, _option("TEXT", "A criterion for the judge.")] = None,
    check: Annotated[Repeated, _option("YAML", "Any other check, such as 'max_tool_calls: 3'.")] = None,
    draft: Annotated[str | None, _option("TEXT", "Say what went wrong, and a model proposes the checks.")] = None,
    good: Annotated[bool, typer.Option("--good", help="The reply was right: the checks must pass it.")] = False,
    turn: Annotated[int | None, _option("N", "The user turn that went wrong, counted from 1.")] = None,
    tag: Annotated[Repeated, _option("NAME", "A tag, in place of smoke.")] = None,
    critical: Annotated[bool, typer.Option("--critical", help="Every trial must pass, whatever the gate.")] = False,
    keep: Annotated[Repeated, _option("VALUE", "Leave a value unredacted.")] = None,
    replace: Annotated[Repeated, _option("OLD=NEW", "Choose a value's stand-in.")] = None,
    mark: Mark = None,
    allow: Allow = None,
    keep_rest: KeepRest = False,
    twin: Annotated[bool, typer.Option("--twin", help="Also draft the opposite case, for you to finish.")] = False,
    reproduce: Annotated[
        int | None, typer.Option(min=1, max=1000, metavar="N", help="Then try production's prompt on it N times.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Write the case without a preview or a question.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Turn a trace into a redacted, proved case.

    Type checks with the real values: they get the same stand-ins as the trace. Unless the checks fail what production
    did, nothing is written. In a terminal, a preview opens with checks to tick. Check flags can be repeated.

    \b
    Example:
      tracemine promote 4bf92f35 --id refund-double-charge --must-call create_refund
    """
    from tracemine.cases.files import shown_path
    from tracemine.cases.prompts import prompt_path
    from tracemine.config import load_project
    from tracemine.export import find_trace
    from tracemine.promote import Options, Promotion
    from tracemine.promotion.draft import drafted
    from tracemine.promotion.reading import from_reading
    from tracemine.promotion.typed_checks import FLAGGED, merged, typed_check, yaml_checks
    from tracemine.promotion.vetting import always_allow

    if reproduce and as_json:
        raise InputError(
            "--reproduce does not go with --json. Use `tracemine run --prompt recorded --json` afterwards."
        )
    flags = zip(FLAGGED, (must_call, must_not_call, must_include, must_not_include, rubric), strict=True)
    typed = [typed_check(key, text) for key, texts in flags for text in texts or ()]
    checks = merged([*typed, *map(yaml_checks, check or ())])
    kept = (*(keep or ()), *(allow or ()))
    options = Options(case_id, checks, good, turn, tuple(tag or ()), critical, kept, replacements(replace))
    project = load_project()
    if yes:
        # Nearly all that a promotion makes lives until it ends, so a search for cycles finds little, even at exit.
        gc.set_threshold(2_000_000)
        atexit.register(gc.freeze)
    promotion = Promotion(project, find_trace(project, trace, fresh=True), options)
    promotion.redaction.keeps_rest = keep_rest
    for value in mark or ():
        promotion.redaction.mark(value)
    if draft:
        options = drafted(promotion, options, draft)
    options = from_reading(promotion, options)
    if is_interactive() and not yes and not as_json:
        from tracemine.tui.promote import review

        proposal = review(promotion, options)
    else:
        proposal = _save(promotion, options, ask=not yes, show=not as_json)
    always_allow(project, allow or ())
    path = shown_path(promotion.path_of(proposal.case))
    twin_path = shown_path(written) if twin and (written := promotion.save_twin(proposal.case)) else None
    if as_json:
        facts = {"turn": proposal.turn, "proved": proposal.is_proved, "warnings": proposal.warnings}
        facts["review"] = proposal.case.review
        print_json({"id": proposal.case.id, "path": str(path), "twin": twin_path and str(twin_path), **facts})
        return
    say(f"Wrote {path}. {proposal.status}", "green")
    if twin:
        say(f"Finish its twin: {twin_path}" if twin_path else "No twin: the case names no call to invert.")
    if proposal.case.review:
        _show_list(project, proposal.case, 20)
        say(f"It runs now, but git and lint wait until you settle these:\n  {_VET.format(proposal.case.id)}", "yellow")
    if use := proposal.case.prompt:
        say(f"Its prompt is in {shown_path(prompt_path(project.golden, use.id))}.")
    say(f"Redaction can miss things, so read what was written before you commit it. Next: tracemine run {path}")
    if reproduce:
        from tracemine.cli.run import run

        run([path], trials=reproduce, prompt="recorded")


def _save(promotion: "Promotion", options: "Options", *, ask: bool, show: bool) -> "Proposal":
    from tracemine.cases.files import case_yaml
    from tracemine.promotion.suggest import as_flags, suggestions

    if not options.checks.named_checks:
        offered = [f"  {as_flags(offer.checks)}  # {offer.why}" for offer in suggestions(promotion, options)]
        hint = "\n".join(["These are proved already:", *offered]) if offered else "`tracemine show` prints the trace."
        raise InputError(f"A case needs a check, such as --must-call, --must-not-include or --rubric. {hint}")
    proposal = promotion.prove(options)
    if not proposal.refusal:
        if show or ask:
            (say if show else note)(case_yaml(proposal.case))
        for warning in proposal.warnings:
            note(f"Warning: {warning}", "yellow")
        if ask and not _confirmed():
            raise InputError("Nothing was written. Answer y, or pass --yes, to write the case.")
    promotion.save(proposal)
    return proposal


def _confirmed() -> bool:
    note("Write this case? [y/N]")
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _show_list(project: "Project", case: "Case", most: int | None = None) -> None:
    from tracemine.promotion.vetting import in_context, told
    from tracemine.text import count

    say(f"{case.id}: {count(len(case.review), 'value')} may be personal.", "yellow")
    for value, (before, after) in in_context(case, told(project, case), most).items():
        say(f"{before:>32}[{value}]{after}")


@app.command()
def vet(
    cases: Annotated[Repeated, typer.Argument(metavar="[CASE]...", help="Ids or files; by default, all.")] = None,
    keep: Annotated[Repeated, _option("VALUE", "Leave a listed value as it is.")] = None,
    mark: Mark = None,
    replace: Annotated[Repeated, _option("OLD=NEW", "Replace a value with one that you choose.")] = None,
    allow: Allow = None,
    keep_rest: KeepRest = False,
    as_json: JsonFlag = False,
) -> None:
    """Settle the values that may be personal in a case.

    With no option, it shows each value in context. Until all are settled, git ignores the case and lint fails.

    \b
    Example:
      tracemine vet refund-double-charge --mark Okafor --allow Workday --keep-rest
    """
    from tracemine.config import load_project
    from tracemine.promotion.vetting import Decisions, vet

    decisions = Decisions(keep or (), mark or (), replacements(replace), allow or (), keep_rest)
    project = load_project()
    vetted = [entry.case for entry in vet(project, cases or (), decisions)]
    if as_json:
        print_json([{"id": case.id, "review": case.review} for case in vetted])
        return
    for case in vetted:
        _show_list(project, case) if case.review else say(f"{case.id} is ready to commit.", "green")
    if waiting := [case.id for case in vetted if case.review]:
        say(f"Next: {_VET.format(waiting[0])}")
    elif not vetted:
        say("No case has values to look at.")


@app.command()
def lint(
    paths: Annotated[list[Path] | None, typer.Argument(help="Case files or folders, in place of golden/.")] = None,
    against: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Also fail on whatever has loosened the gate since then.")
    ] = None,
    prove: Annotated[bool, typer.Option("--prove", help="First have the judge prove new or edited rubrics.")] = False,
    schema: Annotated[bool, typer.Option("--schema", help="Only print the JSON Schema of a case.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check the cases: schema, proofs, leaks, weakening.

    Offline unless --prove is given. Errors exit 1; warnings do not.

    \b
    Example:
      tracemine lint --against origin/main
    """
    if schema:
        from tracemine.cases.case import Case

        say(json.dumps(Case.model_json_schema(), indent=2))
        return

    from tracemine.cases.files import shown_path
    from tracemine.config import load_project
    from tracemine.errors import Exit
    from tracemine.promotion.lint import lint
    from tracemine.text import count

    report = lint(load_project(), paths or (), against, prove=prove)
    errors, warnings = report.count("error"), report.count("warning")
    if as_json:
        problems = [
            {"level": level, "path": str(shown_path(path)), "line": line, "message": message}
            for level, (path, line, message) in report.findings
        ]
        print_json({"cases": report.cases, "errors": errors, "warnings": warnings, "problems": problems})
    else:
        for level, problem in report.findings:
            line = str(problem._replace(message=f"{level}: {problem.message}"))
            say(" ".join(line.splitlines()), "red" if level == "error" else "yellow")
        tally = [count(number, noun) for number, noun in ((errors, "error"), (warnings, "warning")) if number]
        say(f"{count(report.cases, 'case')} checked: {', '.join(tally) or 'nothing to report'}.")
    raise typer.Exit(Exit.FAILED if errors else Exit.OK)


@app.command()
def redact(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="Without it, standard input.")] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="VALUE", help="Leave this value as it is.")] = None,
    replace: Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="Choose a value's stand-in.")] = None,
) -> None:
    """Replace personal data in text, JSON or JSONL.

    The output has the shape of the input, and each line of JSONL is a document of its own.
    Detection can miss things, so read the result before you share it.

    \b
    Example:
      tracemine redact chat.json --keep "Acme Ltd" > chat.redacted.json
    """
    from tracemine.api import redacted
    from tracemine.config import load_project
    from tracemine.privacy.documents import documents_in

    project, chosen = load_project(), replacements(replace)
    is_terminal = sys.stdout.isatty()
    if file is None and sys.stdin.isatty():
        note("Reading standard input; end it with Ctrl-D.")
    for document in documents_in(file):
        clean = redacted(document, keep=keep or (), replace=chosen, project=project)
        shown = printable(clean) if is_terminal else clean
        # As bytes, so that line endings stay as they were.
        sys.stdout.buffer.write(shown.encode(errors="backslashreplace"))
    sys.stdout.buffer.flush()


def replacements(options: list[str] | None) -> dict[str, str]:
    """Return the stand-ins that --replace chose."""
    pairs = [option.partition("=") for option in options or ()]
    if not all(old.strip() and new for old, _, new in pairs):
        raise typer.BadParameter("write it as OLD=NEW", param_hint="--replace")
    return {old: new for old, _, new in pairs}
