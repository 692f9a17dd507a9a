"""What a push came to, in a few lines."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import get_args

from tracemine.store.outbox import Item, Kind, Undelivered
from tracemine.text import count, excerpt
from tracemine.workflows.pushing.delivery import Delivery

_REASONS_SHOWN = 5


def delivery_lines(done: Delivery, run_id: str | None = None) -> list[str]:
    """Return the counts, the reasons, the next step, and the link to this run or to each run that was sent."""
    left = {
        state: Counter({kind: done.left(kind, state) for kind in get_args(Kind)}) for state in get_args(Undelivered)
    }
    parts = [f"{amounts(items)} {state}" for state, items in {"delivered": done.delivered, **left}.items() if +items]
    lines = [f"Langfuse: {'; '.join(parts)}"] if parts else []
    if done.read_back:
        lines.append(
            f"Read back: {amounts(done.read_back['visible'])} visible, of {amounts(done.read_back['accepted'])}"
        )
    reasons = sorted((group for group in done.undelivered if group.reason), key=lambda group: -group.items)
    lines += [f"  {count(why.items, why.kind)} {why.state}: {why.reason}" for why in reasons[:_REASONS_SHOWN]]
    lines += [f"  {line}" for line in (*sorted(done.notices), done.problem) if line]
    if +left["waiting"]:
        lines.append("  Nothing is lost: the next run or `tracemine push` sends what waits.")
    if +left["rejected"] or +left["missing"]:
        lines.append("  `tracemine push --retry` sends these again, and `tracemine push --discard` gives them up.")
    return lines + [f"  {url}" for run, url in done.run_urls.items() if run_id in (None, run)]


def item_line(item: Item) -> str:
    """Return what --dry-run shows for one item."""
    body = json.loads(item.body)
    if item.kind == "trace":
        return f"trace    {item.id}  {body[0]}, trial {body[1]} of run {item.run_id}"
    if item.kind == "comment":
        return f"comment  {body['traceId']}  {body['content']}"
    value = json.dumps(bool(body["value"])) if body["dataType"] == "BOOLEAN" else body["value"]
    target = body.get("traceId") or body["datasetRunId"]
    return f"score    {target}  {body['name']} = {value}  {excerpt(body['comment'] or '')}".rstrip()


def amounts(items: Mapping[Kind, int]) -> str:
    """Return "12 scores, 3 traces"."""
    return ", ".join(count(items[kind], kind) for kind in get_args(Kind) if items.get(kind)) or "nothing"
