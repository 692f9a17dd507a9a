"""The manual is held to the product. To rewrite the command reference: python -m tests.cli.test_docs"""

import os
import re
import shlex
import shutil
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path

import pytest
import typer

from tests.support import REPOSITORY, git, spawn, tracemine, write
from tests.support.fake_anthropic import calling
from tests.support.langfuse_rows import langfuse
from tests.support.prompting import model
from tracemine.cases.case import Case, Checkpoint, IfAsked, Recording, SimulatedUser
from tracemine.cases.files import parse_cases
from tracemine.checks.trajectory import RequiredCall
from tracemine.cli import STAGES, app
from tracemine.config import Settings, load_project
from tracemine.demo.traffic import samples

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name != "docs" or page.stem == "triage"]
REFERENCE = REPOSITORY / "docs/commands.md"
MODES = ("show", "add", "file", "unfile", "rename", "merge", "split", "nearest", "sort", "propose")
COMMANDS = [*chain(*STAGES.values()), "judge calibrate", "judge probe", "judge audit"]
COMMANDS += [f"modes {name}" for name in MODES]
AGENT = '[agent]\npython = "tracemine.demo.agent:{}"\ntools = "replay"\n'


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def lines(page):
    return "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()


def anchors(text):
    """Return the anchors that GitHub gives the headings. A comment in a code block is no heading."""
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", text))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def reference():
    """Return the page's introduction, and under it each command's help."""
    helps = (f"## {name}\n\n```text\n{tracemine(*name.split(), '--help').out}```\n" for name in COMMANDS)
    return REFERENCE.read_text(encoding="utf-8").split("\n## ")[0] + "\n" + "\n".join(helps)


def refunder(asked):
    """A model that refunds only under the guide's new prompt, or as its other model."""
    if asked.results or not ("double charge" in asked.system or "opus" in asked.model):
        return "That is all that I can do."
    return calling(("create_refund", {"order_id": re.search(r"\d{5}", asked.text)[0]}))


def open_and_quit(*args):
    """Start a full-screen command on a terminal, and press q once it has drawn its keys."""
    ours, theirs = pytest.importorskip("pty").openpty()
    process = spawn(*args, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    with os.fdopen(ours, "r+b", buffering=0) as terminal:
        while b"promote" not in screen.lower():
            screen += terminal.read(65536)
        terminal.write(b"q")
        with pytest.raises(OSError):
            while True:
                terminal.read(65536)
    assert process.wait() == 0


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_the_commands_of_a_guide_work_in_order(page, project):
    on_call = page.stem == "on-call"
    write("tracemine.toml", AGENT.format("broken" if on_call else "fixed"))
    write("new-prompt.txt", "Refund a double charge.")
    git("init")
    if page.stem == "ci":
        shutil.copytree(REPOSITORY / "golden", "golden")
    git("add", ".")
    git("commit", "-m", "Start")
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    rows = [row for sample in samples(datetime.now(UTC)) for row in sample.rows if "startTime" in row]
    with langfuse([row | {"projectId": "demo-project"} for row in rows]) as server, model(refunder):
        for line in lines(page):
            words = shlex.split(line.replace("https://cloud.langfuse.com", server.url), comments=True)
            if line == "# fix the agent":
                write("tracemine.toml", AGENT.format("fixed"))
            elif words == ["tracemine", "triage"]:
                open_and_quit("triage")
            elif words[:1] == ["tracemine"]:
                tracemine(*words[1:], code=1 if line.endswith("# exits 1") else 0)
    assert (project / ".tracemine/history.db").exists()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_pages_links_commands_settings_and_cases_are_valid(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = (page.parent / target if target else page).read_text(encoding="utf-8")
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"
    for line in lines(page):
        if line.startswith("tracemine "):
            name, *args = shlex.split(re.split(r" [|<>] ", line)[0], comments=True)[1:]
            typer.main.get_command(app).get_command(None, name).make_context(name, args)
    for settings in blocks(page, "toml"):
        write("tracemine.toml", settings)
        load_project()
    for case in blocks(page, "yaml"):
        assert not case.startswith("id:") or parse_cases(case, Path("case.yaml"))[1] == []


def test_the_command_reference_is_current_and_each_help_has_an_example():
    # Versions of typer lay help out differently, and the page is written with the pinned one.
    if f"typer=={typer.__version__}" in (REPOSITORY / "constraints.txt").read_text().split():
        assert REFERENCE.read_text(encoding="utf-8") == reference(), "run python -m tests.cli.test_docs"
    assert reference().count("  Example") == len(COMMANDS)


def test_every_setting_is_in_the_reference():
    page = (REPOSITORY / "docs/configuration.md").read_text(encoding="utf-8")
    sections = [section for section in vars(Settings()).values() if hasattr(section, "model_dump")]
    assert not [key for section in sections for key in vars(section) if f"`{key}`" not in page]


def test_every_key_that_a_person_writes_in_a_case_is_in_the_reference():
    page = (REPOSITORY / "docs/cases.md").read_text(encoding="utf-8")
    parts = (Case, Checkpoint, IfAsked, Recording, RequiredCall, SimulatedUser)
    assert not [key for part in parts for key in part.model_fields if not re.search(rf"`{key}`|\b{key}: ", page)]


def test_the_pages_that_the_code_and_the_changelog_name_exist():
    files = [REPOSITORY / "CHANGELOG.md", *(REPOSITORY / "tracemine").rglob("*.py")]
    text = "".join(file.read_text(encoding="utf-8") for file in files)
    named = set(re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", text))
    assert named
    for page, anchor in named:
        assert anchor in {"", *anchors((REPOSITORY / page).read_text(encoding="utf-8"))}, f"{page}#{anchor}"


if __name__ == "__main__":
    os.environ["COLUMNS"] = "120"
    REFERENCE.write_text(reference(), encoding="utf-8")
