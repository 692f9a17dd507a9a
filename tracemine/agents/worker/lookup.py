"""The one live call of `run --record`, made in a worker that plays no trial."""

import functools
import inspect
from typing import Any

from tracemine import replay
from tracemine.agents.worker.calling import on_loop
from tracemine.agents.worker.frameworks import prepare


def answer(request: dict[str, Any]) -> dict[str, Any]:
    _stub(tuple(request["replay"]))
    found = [tool for (name, _), tool in replay.defined.items() if name == request["name"]]
    if len(found) != 1:
        how_many = "more than one function" if found else "no function"
        return {"error": f"{how_many} under [tools] replay or @replayable has this name; set [tools] lookup"}
    with replay.only(request["read"]):
        result = found[0](**replay.as_taken_by(found[0], request["args"]))
        if inspect.isawaitable(result):
            result = on_loop(result).result()
    return {"result": replay.as_json(result)}


@functools.cache
def _stub(named: tuple[str, ...]) -> None:
    prepare(None, False, named, ())
