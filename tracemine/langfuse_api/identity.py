"""Which project the keys belong to, and which release the server is."""

from collections.abc import Collection
from typing import NamedTuple

from tracemine.langfuse_api.client import Client, LangfuseError


class LangfuseProject(NamedTuple):
    id: str
    name: str

    def holds(self, origin: str | None) -> bool:
        """Whether what came from that project belongs here. Of unknown origin, it is taken to."""
        return origin in (None, self.id, self.name)


def identify(client: Client) -> LangfuseProject:
    match client.get("/projects"):
        case {"data": [{"id": str(project_id), "name": str(name)}, *_]}:
            return LangfuseProject(project_id, name)
    raise LangfuseError(f"{client.url} names no project for these keys. Check LANGFUSE_BASE_URL and the keys.", 200)


def found_here(client: Client, trace_ids: Collection[str]) -> set[str]:
    """Return those of another project's traces that are here. A project that is moved keeps them under a new id."""
    from tracemine.langfuse_api import reading

    reader, wanted = reading.connect(client), sorted(trace_ids)
    batches = (wanted[start : start + reader.batch] for start in range(0, len(wanted), reader.batch))
    trees = (tree for batch in batches for tree in reader.trees(dict.fromkeys(batch), reading.all_time()))
    return {tree.trace_id for tree in trees if tree.observations}


def server_version(client: Client) -> str:
    """Return a version such as 4.16.0, or nothing if the server will not say."""
    try:
        health = client.get("/health", retry=False)
    except LangfuseError:
        return ""
    return str(health.get("version", "")) if isinstance(health, dict) else ""
