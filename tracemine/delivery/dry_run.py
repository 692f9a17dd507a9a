"""What a push would send, a page at a time, so that a backlog takes no memory."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import get_args

from tracemine.delivery.push import Delivery, amounts
from tracemine.store import outbox
from tracemine.store.database import Database
from tracemine.store.outbox import Item, ItemType
from tracemine.text import excerpt


def as_lines(db: Database, run_id: str | None) -> Iterator[str]:
    """Yield a line for each item, many at a time, and then their count."""
    listed = Counter[ItemType]()
    for page in _pages(db, run_id):
        listed[page[0].kind] += len(page)
        yield "\n".join(map(_line, page))
    yield f"Would send {amounts(listed)}."


def as_json(db: Database, run_id: str | None) -> Iterator[str]:
    """Yield the parts of one document: a push's counts, with the items."""
    counts = Delivery(undelivered=outbox.undelivered(db, run_id)).as_json()
    yield json.dumps(counts | {"items": []}).removesuffix("]}")
    for number, page in enumerate(_pages(db, run_id)):
        items = (json.dumps(item._asdict() | {"body": json.loads(item.body)}) for item in page)
        yield ("," if number else "") + ",\n".join(items)
    yield "]}"


def _pages(db: Database, run_id: str | None) -> Iterator[list[Item]]:
    return (page for kind in get_args(ItemType) for page in outbox.waiting(db, run_id, kind) if page)


def _line(item: Item) -> str:
    body = json.loads(item.body)
    if item.kind == "trace":
        return f"trace    {item.id}  {body[0]}, trial {body[1]} of run {item.run_id}"
    if item.kind == "comment":
        return f"comment  {body['traceId']}  {body['content']}"
    value = json.dumps(bool(body["value"])) if body["dataType"] == "BOOLEAN" else body["value"]
    target = body.get("traceId") or body["datasetRunId"]
    return f"score    {target}  {body['name']} = {value}  {excerpt(body['comment'] or '')}".rstrip()
