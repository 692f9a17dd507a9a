"""The tools that cases know of: whether each is replayed, and where the project's code defines it."""

import ast
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracemine.cases.case import Case
from tracemine.cases.prompts import recorded_prompt
from tracemine.checks import forbidden_names
from tracemine.checks.matching import name_matches
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.conversation import calls_in

_NOT_THE_AGENT = {"node_modules", "site-packages", "__pycache__", "tests", "test", "build", "dist", "golden"}
_GUARDED = re.compile(r"(from|import) (langchain\w*|agents|pydantic_ai)\b")
_MAKES_A_TOOL = re.compile(r"(\w+\.)*(tool|tool_plain|function_tool)\b")
_RENAMED = re.compile(r"(?:\(|name=|name_override=)'([^']+)'")


def known_tools(project: Project, cases: Sequence[Case]) -> tuple[set[str], set[str]]:
    """Return the tools that the cases have seen called, and those that they only name or production only offered."""
    called: set[str] = set()
    named: set[str] = set()
    for case in cases:
        called.update(recording.name for recording in case.tools)
        called.update(call.name for reply in (case.counterexample, case.example) if reply for call in reply.tool_calls)
        named.update(call.name for call in calls_in(case.history))
        for part in case.parts:
            named.update(call.name for call in part.must_call)
            named.update(name for names in forbidden_names(part).values() for name in names)
    # Each prompt once, since many cases share one.
    for case in {case.prompt.id: case for case in cases if case.prompt}.values():
        if prompt := recorded_prompt(project.golden, case):
            named.update(tool.name for tool in prompt.tools)
    return called, {name for name in named - called if "*" not in name}


def require_replayed(project: Project, cases: Sequence[Case], found: dict[str, Any]) -> None:
    """Raise InputError if a known tool would really run unasked. `found` is what the agent's worker stubbed."""
    run = project.settings.tools.run
    called, named = (
        {name for name in names.difference(found["names"]) if not any(name_matches(one, name) for one in run)}
        for names in known_tools(project, cases)
    )
    if not (loose := called | named):
        return
    places = defined_in(project.root, loose, found["files"])
    # A framework's own tools are replayed whenever they turn up, and its handoffs and outputs are offered as tools.
    if found["is_open"]:
        loose = set(places)
    elif found["is_object"]:
        loose = called.difference(_made_late(project.root, called, found["files"])) | set(places)
    if loose:
        raise InputError(
            f"The agent could really call {', '.join(sorted(loose))}, so nothing was run. Under [tools] in"
            " tracemine.toml, name each one's function under replay or, if it is harmless or gone, name it under run."
            + "".join(f"\n{line}" for line in proposal(places, project.settings.tools.replay))
        )


def proposal(places: dict[str, list[str]], replay: Sequence[str] = ()) -> list[str]:
    """Return the lines of tracemine.toml that would replay these functions too."""
    entries = dict.fromkeys([*replay, *(entry for name in sorted(places) for entry in places[name])])
    return ["[tools]", f"replay = {json.dumps(list(entries), ensure_ascii=False)}"] if places else []


def defined_in(root: Path, names: Collection[str], among: Iterable[str] | None = None) -> dict[str, list[str]]:
    """Return, for each name, the project's functions that are called so. The files are read, and never imported."""
    places: dict[str, list[str]] = {}
    for path, tree in _mentioning(root, names, among):
        parts = path.relative_to(root).with_suffix("").parts
        module = ".".join(parts[parts[0] == "src" :]).removesuffix(".__init__")
        for name, entry in _functions(tree.body, f"{module}:", names):
            places.setdefault(name, []).append(entry)
    return places


def _made_late(root: Path, names: Collection[str], among: Iterable[str]) -> Iterator[str]:
    """Yield the names that the code gives to a guarded framework's tools, which may not exist until it runs."""
    for _, tree in _mentioning(root, names, among):
        nodes = list(ast.walk(tree))
        if any(_GUARDED.match(ast.unparse(node)) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)):
            yield from (name for node in nodes for name in _tool_names(node))


def _tool_names(node: ast.AST) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        marks = [text for text in map(ast.unparse, node.decorator_list) if _MAKES_A_TOOL.match(text)]
        return [name for text in marks for name in _RENAMED.findall(text) or [node.name]]
    if isinstance(node, ast.ClassDef) and any(ast.unparse(base).endswith("Tool") for base in node.bases):
        return [name for line in node.body for name in re.findall(r"^name\b[^=]*= '(.+)'$", ast.unparse(line))]
    if isinstance(node, ast.Call) and re.search(r"Tool(\.from_\w+)?$", ast.unparse(node.func)):
        return [ast.unparse(one.value).strip("'") for one in node.keywords if one.arg == "name"]
    return []


def _mentioning(root: Path, names: Collection[str], among: Iterable[str] | None) -> Iterator[tuple[Path, ast.Module]]:
    mention = re.compile("|".join(map(re.escape, names)).encode())
    files = {Path(file).resolve() for file in among or ()}
    for path in _sources(root) if names else ():
        with suppress(OSError, SyntaxError, ValueError, RecursionError):
            if (among is None or path.resolve() in files) and mention.search(source := path.read_bytes()):
                yield path, ast.parse(source)


def _sources(root: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(root):
        is_environment = "pyvenv.cfg" in files or "conda-meta" in inner
        inner[:] = sorted(name for name in inner if name.isidentifier() and name not in _NOT_THE_AGENT)
        if is_environment and Path(folder) != root:
            inner.clear()
        else:
            yield from (Path(folder, name) for name in sorted(files) if re.fullmatch(r"(?!test_)\w+\.py", name))


def _functions(body: list[ast.stmt], prefix: str, names: Collection[str]) -> Iterator[tuple[str, str]]:
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _functions(node.body, f"{prefix}{node.name}.", names)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            # As in @tool("refund") or @observe(name="refund").
            given = (part for one in node.decorator_list for part in ast.walk(one) if isinstance(part, ast.Constant))
            if node.name in names:
                yield node.name, prefix + node.name
            elif name := next(
                (part.value for part in given if isinstance(part.value, str) and part.value in names), ""
            ):
                yield name, f"{name} = {prefix}{node.name}"
