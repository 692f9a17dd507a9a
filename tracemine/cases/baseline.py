"""golden/baseline.json: the accepted result of each case, committed so that the gate needs no history."""

import json
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from tracemine.cases.case import Case
from tracemine.cases.writing import replace_file
from tracemine.errors import InputError
from tracemine.models.base import Strict, explain
from tracemine.text import read_text

BASELINE_FILE = "baseline.json"

_BOOKKEEPING = {
    *("description", "tags", "critical", "known_failing", "trials", "source", "stand_ins"),
    *("counterexample", "example", "proof", "prompt", "review"),
}


class Accepted(Strict):
    passed: bool
    passes: Annotated[int, Field(ge=0)]
    trials: Annotated[int, Field(ge=1)]
    fingerprint: str
    judge_version: str | None = None


class Baseline(Strict):
    version: Literal[1]
    run_id: str
    git_sha: str | None = None
    agent_model: str | None = None
    cases: dict[str, Accepted]

    def excuses(self, case: Case) -> bool:
        """Tell whether this version of the case was accepted as failing. A known failure has narrower rules."""
        kept = self.cases.get(case.id)
        return bool(kept and not kept.passed and not case.known_failing and kept.fingerprint == fingerprint(case))


def fingerprint(case: Case) -> str:
    """Return a digest of what a case asks and checks. Tags, flags and examples are not part of it."""
    fields = case.model_dump(mode="json", exclude_defaults=True, exclude=_BOOKKEEPING)
    for part in (fields, *fields.get("turns", ()), *fields.get("checkpoints", ())):
        # Neither the brackets round a phrase nor the names that other cases vouch for change what is asked.
        part.pop("known_names", None)
        if isinstance(phrase := part.get("must_not_include"), str):
            part["must_not_include"] = [phrase]
    return sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]


def read_baseline(golden: Path) -> Baseline | None:
    if not (path := golden / BASELINE_FILE).exists():
        return None
    try:
        return Baseline.model_validate_json(read_text(path))
    except ValidationError as error:
        raise InputError(
            f"{path}: {explain(error)}\nRestore it from git, or upgrade tracemine if a newer one wrote it."
        ) from None


def write_baseline(golden: Path, baseline: Baseline) -> Path:
    path = golden / BASELINE_FILE
    replace_file(path, json.dumps(baseline.model_dump(exclude_none=True), indent=2, ensure_ascii=False) + "\n")
    return path
