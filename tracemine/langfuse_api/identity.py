"""Which project the keys belong to, and whether a trace is in it."""

from collections.abc import Collection
from typing import NamedTuple

from tracemine.langfuse_api.client import Client, LangfuseError


class LangfuseProject(NamedTuple):
    id: str | None
    name: str

    def holds(self, origin: str | None) -> bool:
        """Whether what came from that project belongs here. Of unknown origin, it is taken to."""
        return origin in (None, self.id, self.name)


UNNAMED = LangfuseProject(None, "a project that the server will not name")


def identify(client: Client) -> LangfuseProject:
    match client.get("/projects"):
        case {"data": [{"id": str(project_id), "name": str(name)}, *_]}:
            return LangfuseProject(project_id, name)
    raise LangfuseError(f"{client.url} names no project for these keys. Check LANGFUSE_BASE_URL and the keys.", 200)


def found_here(client: Client, trace_ids: Collection[str]) -> set[str]:
    """Return those of another project's traces that are here. A project that is moved keeps them under a new id."""
    from tracemine.langfuse_api import reading

    trees = reading.connect(client).trees(dict.fromkeys(sorted(trace_ids)), reading.all_time())
    return {tree.trace_id for tree in trees if tree.observations}
