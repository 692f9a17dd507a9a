"""The file in git through which a team and CI share their reviews, one a line."""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from tracemine import limits
from tracemine.cases.writing import replace_file
from tracemine.config import Project
from tracemine.errors import InputError
from tracemine.models.base import explain
from tracemine.models.question import Review
from tracemine.text import read_text


def labels_path(project: Project) -> Path:
    # Not in golden/, where every .jsonl file is read as cases.
    return project.root / "judge-labels.jsonl"


def read_labels(path: Path) -> dict[str, Review]:
    """Return the reviews by id, or none if there is no file."""
    if not path.exists():
        return {}
    if path.stat().st_size > limits.CASES_BYTES:
        raise InputError(f"{path} is larger than {limits.CASES_BYTES // limits.MB} MB. Remove the oldest labels.")
    reviews: dict[str, Review] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip():
            continue
        try:
            review = Review.model_validate_json(line)
        except ValidationError as error:
            raise InputError(f"{path}:{number}: {explain(error)}. Correct or remove the line.") from None
        if reviews.setdefault(review.id, review).verdict != review.verdict:
            raise InputError(f"{path}:{number}: {review.id} is labelled both pass and fail. Keep one of its lines.")
    return reviews


def write_labels(path: Path, reviews: Iterable[Review]) -> None:
    # In the order of their ids, so that two people's additions seldom meet in a merge.
    rows = (review.model_dump(mode="json", exclude_defaults=True) for review in sorted(reviews, key=lambda r: r.id))
    replace_file(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
