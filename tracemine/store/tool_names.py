"""The names of the tools that cached traces called."""

from tracemine.store.database import Database


def called_tools(db: Database) -> list[str]:
    """Return every name. This reads the whole cache, so it is for a name that a search did not find."""
    rows = db.execute(
        "SELECT DISTINCT json_extract(call.value, '$.name') "
        "FROM traces, json_each(trace, '$.messages') AS message, json_each(message.value, '$.tool_calls') AS call"
    )
    return [row[0] for row in rows]
