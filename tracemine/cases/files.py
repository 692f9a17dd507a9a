"""Finding, reading and rendering case files: YAML or JSON with one case, or JSONL with one case a line."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from pydantic import ValidationError

from tracemine import limits
from tracemine.cases.case import Case
from tracemine.cases.spelling import Known, case_faults, vouched
from tracemine.cases.yaml_text import SpeltFloat, YamlError, dump_yaml, line_of, parse_yaml
from tracemine.checks import Checks, holding
from tracemine.errors import InputError
from tracemine.models.base import explain, problems
from tracemine.text import count, read_text

SUFFIXES = (".yaml", ".yml", ".jsonl")

_TOO_BIG = f"larger than {limits.CASE_BYTES // limits.MB} MB; make the case smaller"
_TOO_DEEP = f"nested more than {limits.NESTING} levels deep; flatten it"
_SLIPS = {
    r"^```": "a Markdown fence (```) is not part of a case; remove it",
    r"^ *\t": "a tab indents this line; use spaces",
    r"^[ -]*\xa0|:\xa0": "a no-break space stands where a plain space must; retype it",
    r"[\[{][^\[\]{}\"'#]* #\S": "# starts a comment, which cuts this value short; put the value in quotes",
    r"(?:: |- |\[)`": "a value cannot start with a backtick; remove the backticks",
}
_NEAR_SUFFIX = re.compile(r"|\.(?:(?:nd|l)?json\w*|jsnol|jsol|jl|y[aml]{1,4}|txt|toml|csv)", re.IGNORECASE)
_CASE_KEYS = [
    re.compile(rf"""(?:^|[{{,\ufeff])[ \t-]*["']?(?:{"|".join(keys)})["']?[ \t]*(?:[:=,]|\r?$)""", re.MULTILINE)
    for keys in (["input", "turns", "user"], [key for key in Checks.model_fields if key != "reference"])
]
_UNREAD = "looks like a case, but only .yaml, .json (one case) and .jsonl (one a line) are read; rename or move it"
_EVIDENCE = ["checkpoints", "counterexample", "example", "proof", "if_asked"]
_BULK = ["source", "now", "prompt", "history", "tools", "stand_ins"]
_STORY = [key for key in Case.model_fields if key not in (*Checks.model_fields, *_EVIDENCE, *_BULK)]
_KEY_ORDER = [*_STORY, *Checks.model_fields, *_EVIDENCE, *_BULK]
"""What a reviewer must read comes first."""


class CaseFile(NamedTuple):
    case: Case
    path: Path
    line: int


class Problem(NamedTuple):
    path: Path
    line: int
    message: str

    def __str__(self) -> str:
        return f"{shown_path(self.path)}:{self.line}: {self.message}"


def shown_path(path: Path) -> Path:
    """Return a path as short as it can be from the current directory."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def load_cases(paths: Iterable[Path]) -> list[CaseFile]:
    """Return every case in the files and folders, or raise InputError listing what is malformed."""
    cases, faults = read_cases(paths)
    if faults:
        listed = "\n".join(map(str, faults[:10]))
        raise InputError(
            f"{count(len(faults), 'problem')} in the cases:\n{listed}\nCorrect them; `tracemine lint` lists them all."
        )
    return cases


def golden_cases(golden: Path) -> list[CaseFile]:
    """Return a project's cases, of which there are none before its golden/ exists."""
    return load_cases([golden] if golden.exists() else [])


def built_cases(cases: Iterable[Case]) -> list[CaseFile]:
    """Return cases that were built in code, or raise InputError for whatever a file would be refused for."""
    place, entries, faults = Path("cases.jsonl"), [], []
    for number, case in enumerate(cases, 1):
        try:
            # Again, since a copy with changes is not validated.
            case = Case.model_validate({key: vars(case)[key] for key in case.model_fields_set})
            faults += [
                (case.id, fault.message) for fault in parse_cases(case.model_dump_json(exclude_unset=True), place)[1]
            ]
            entries.append(CaseFile(case, place, number))
        except ValueError as error:
            faults.append((case.id, explain(error) if isinstance(error, ValidationError) else "holds what is not JSON"))
    uses = Counter(entry.case.id for entry in entries)
    faults += [(case_id, "the id is used twice; change one") for case_id in uses if uses[case_id] > 1]
    known = Known.of([entry.case for entry in entries])
    faults += [(entry.case.id, fault.message) for entry in entries for fault in _misspellings(entry, known)]
    if faults:
        listed = "\n".join(f"{case_id}: {fault}" for case_id, fault in faults[:10])
        raise InputError(f"{count(len(faults), 'problem')} in the cases:\n{listed}\nCorrect them.")
    return [_with_known_names(entry, known) for entry in entries]


def read_cases(paths: Iterable[Path]) -> tuple[list[CaseFile], list[Problem]]:
    """Return the well-formed cases in the files and folders, and what is wrong with the others."""
    by_id: dict[str, CaseFile] = {}
    faults: list[Problem] = []
    empty: list[Problem] = []
    paths = list(paths)
    for path in {file.resolve(): file for given in paths for file in _case_files(given)}.values():
        if path.suffix.lower() not in SUFFIXES and path not in paths and not holds_cases(path, start := _start(path)):
            faults += [Problem(path, 1, _UNREAD)] if _looks_like_a_case(path, start) else []
            continue
        cases, found = _read(path)
        faults += found
        if not cases and not found:
            empty.append(Problem(path, 1, "the file is empty; restore its cases, or delete it"))
        for entry in cases:
            if (first := by_id.setdefault(entry.case.id, entry)) is not entry:
                place = f"{shown_path(first.path)}:{first.line}"
                faults.append(Problem(path, entry.line, f"the id {entry.case.id} is also at {place}; change one"))
    known = Known.of([entry.case for entry in by_id.values()])
    faults += [problem for entry in by_id.values() for problem in _misspellings(entry, known)]
    # Beside other cases an empty file would go unnoticed, and what it once held would drop out of the gate.
    return [_with_known_names(entry, known) for entry in by_id.values()], faults + (empty if by_id else [])


def parse_cases(text: str, path: Path, slips: list[YamlError] | None = None) -> tuple[list[CaseFile], list[Problem]]:
    """Return the cases and problems in one file's text, without judging its spelling. The suffix gives the format."""
    found = list(_json_cases(text, path) if is_json(path) else _yaml_case(text, path, slips))
    return [item for item in found if isinstance(item, CaseFile)], [item for item in found if isinstance(item, Problem)]


def holds_cases(path: Path, text: str) -> bool:
    """Tell whether a file in a folder of cases is read. JSON may as well be a fixture, so its keys decide."""
    is_one_object = is_json(path) and text.lstrip("\ufeff \t\r\n").startswith("{")
    return path.suffix.lower() in SUFFIXES or (is_one_object and _looks_like_a_case(path, text))


def is_json(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonl")


def is_jsonl(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def case_fields(case: Case) -> dict[str, Any]:
    """Return what the case says beyond the defaults, in reading order."""
    fields = case.model_dump(mode="json", exclude_defaults=True)
    for key in holding("calls"):
        if key in fields:
            fields[key] = [call["name"] if len(call) == 1 else call for call in fields[key]]
    if "tools" in case.model_fields_set:
        # An empty list is not the default: it keeps every call from going live.
        fields.setdefault("tools", [])
    if len(case.rubric) == 1:
        fields["rubric"] = case.rubric[0]
    return {key: fields[key] for key in _KEY_ORDER if key in fields}


def case_yaml(case: Case) -> str:
    return dump_yaml(case_fields(case), share_results=True)


def _case_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for child in sorted(path.iterdir(), key=str):
        if not child.name.startswith(".") and (_NEAR_SUFFIX.fullmatch(child.suffix.strip()) or child.is_dir()):
            yield from _case_files(child)


def _start(path: Path) -> str:
    if path.is_file():
        with suppress(OSError), path.open(encoding="utf-8", errors="replace") as file:
            return file.read(limits.MB)
    return ""


def _looks_like_a_case(path: Path, text: str) -> bool:
    is_ours = path.name == "baseline.json" or path.name.endswith("schema.json")
    return not is_ours and all(keys.search(text) for keys in _CASE_KEYS)


def _misspellings(entry: CaseFile, known: Known) -> Iterator[Problem]:
    for location, fault in islice(case_faults(entry.case, known), 20):
        line = entry.line if is_json(entry.path) else line_of(read_text(entry.path), location)
        yield Problem(entry.path, line, f"{'.'.join(step for step in location if isinstance(step, str))}: {fault}")


def _with_known_names(entry: CaseFile, known: Known) -> CaseFile:
    """Tell each part of a case what the others show to be real, since it is graded without them."""

    def vouching(part: Checks, insisted: tuple[str, ...]) -> Any:
        names = vouched(part, known, insisted)
        return part if names == part.known_names else part.model_copy(update={"known_names": names})

    case = vouching(entry.case, ())
    for key in ("turns", "checkpoints"):
        if parts := getattr(case, key):
            case = case.model_copy(update={key: tuple(vouching(part, case.known_names) for part in parts)})
    return entry if case is entry.case else entry._replace(case=case)


def _read(path: Path) -> tuple[list[CaseFile], list[Problem]]:
    if not path.exists():
        return [], [Problem(path, 1, "no such file or folder; check the path")]
    limit = limits.CASES_BYTES if is_jsonl(path) else limits.CASE_BYTES
    if path.stat().st_size > limit:
        return [], [Problem(path, 1, f"larger than {limit // limits.MB} MB; split it or make it smaller")]
    slips: list[YamlError] = []
    try:
        cases, faults = parse_cases(read_text(path), path, slips)
    except InputError as error:
        return [], [Problem(path, 1, str(error).removeprefix(f"{path} "))]
    return cases, [*(Problem(path, slip.line, str(slip)) for slip in slips[:20]), *faults]


def _yaml_case(text: str, path: Path, slips: list[YamlError] | None) -> Iterator[CaseFile | Problem]:
    try:
        document = parse_yaml(text, slips)
        if not isinstance(document, dict):
            raise YamlError("expected one case, as keys such as id, input and must_call", 1)
        yield CaseFile(Case.model_validate(document), path, 1)
    except YamlError as error:
        nearby = text.split("\n")[max(0, error.line - 2) : error.line]
        yield Problem(path, error.line, _slip("\n".join(nearby)) or str(error))
    except ValidationError as error:
        for location, message in problems(error)[:20]:
            yield Problem(path, line_of(text, location), message)


def _json_cases(text: str, path: Path) -> Iterator[CaseFile | Problem]:
    decoder = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=SpeltFloat, parse_constant=_no_constant)
    unit = "line" if is_jsonl(path) else "file"
    # Not splitlines, which also breaks at characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n") if is_jsonl(path) else [text], 1):
        if not line.strip():
            continue
        try:
            if len(line) > limits.CASE_BYTES:
                raise ValueError(_TOO_BIG)
            document = decoder.decode(line)
            if line.count("[") + line.count("{") > limits.NESTING and limits.too_deep(document):
                raise RecursionError
            if "\\ud" in line.lower():
                json.dumps(document, ensure_ascii=False).encode()
            yield CaseFile(Case.model_validate(document), path, number)
        except UnicodeEncodeError:
            yield Problem(path, number, "a \\u escape spells half a character; remove it")
        except ValidationError as error:
            yield from (Problem(path, number, message) for _, message in problems(error)[:20])
        except json.JSONDecodeError as error:
            fault = f"not valid JSON at column {error.colno} ({error.msg}); keep one case a {unit}"
            yield Problem(path, number + error.lineno - 1, (is_jsonl(path) and _slip(line.strip())) or fault)
        except ValueError as error:
            yield Problem(path, number, str(error))
        except RecursionError:
            yield Problem(path, number, _TOO_DEEP)


def _slip(lines: str) -> str | None:
    """Return the likely cause of a syntax error, where it is one that is hard to see or comes from pasting."""
    return next((cause for sign, cause in _SLIPS.items() if re.search(sign, lines, re.MULTILINE)), None)


def _no_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON; write a number or null")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(repeated, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"{repeated} appears twice; merge the two")
    return mapping
