"""The fields of our own models that may hold production text."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from tracemine.models.trace import Trace
from tracemine.privacy.documents import Document
from tracemine.privacy.hits import words
from tracemine.privacy.meaning import Keys
from tracemine.text import is_label

_STRUCTURE = words("""
    id role name agent after tags source proof stand_ins no_other_calls_to must_hand_off must_not_hand_off handoffs
    custom model prompt_version usage check kind outcome graded_by project_id environment release
    run_id case_id checkpoint judge_version judgement tool_definitions lender""")
_STRUCTURE_OF_A_TRACE = _STRUCTURE - words("name tags handoffs")
_NAMES = words("name agent handoffs model prompt_version")
_ANY_JSON = ("args", "result", "equals")
_MAY_HOLD_TEXT = (str, tuple, dict, BaseModel)


def mapped(value: Any, change: Callable[[Any, str], Any], name: str = "") -> Any:
    """Return a model with each such field changed. `change` gets its value and what that is about."""
    if isinstance(value, tuple):
        return tuple(mapped(item, change, name) for item in value)
    if not isinstance(value, BaseModel):
        return change(value, name)
    update = {}
    structure = _STRUCTURE_OF_A_TRACE if type(value) is Trace else _STRUCTURE
    for field, old in vars(value).items():
        if old and field not in structure and (field in _ANY_JSON or isinstance(old, _MAY_HOLD_TEXT)):
            if field in ("user_id", "session_id", "system"):
                # These say what they are by their key, and a system prompt by its role.
                new = change({"role": field, field: old}, "")[field]
            else:
                new = mapped(old, change, getattr(value, "name", "") if field in _ANY_JSON else "")
            if new != old:
                update[field] = new
    return value.model_copy(update=update) if update else value


def renamed(value: Any, change: Callable[[str], str], field: str = "") -> Any:
    """Return a model with what an agent calls its model, prompt, tools and agents changed, where that is free text."""
    if isinstance(value, tuple):
        return tuple(renamed(item, change, field) for item in value)
    if isinstance(value, BaseModel):
        fields = ((name, old, renamed(old, change, name)) for name, old in vars(value).items() if old)
        update = {name: new for name, old, new in fields if new != old}
        return value.model_copy(update=update) if update else value
    return change(value) if field in _NAMES and isinstance(value, str) and not is_label(value) else value


def documents_of(model: BaseModel, keys: Keys) -> list[Document]:
    """Return each such field as a document, in the order in which `mapped` visits them."""
    documents = []

    def collect(value: Any, name: str) -> Any:
        documents.append(Document(value, keys, name))
        return value

    mapped(model, collect)
    return documents
