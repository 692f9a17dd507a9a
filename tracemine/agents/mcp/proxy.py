"""A proxy on a stdio MCP server. The server lists its own tools; under replay, their calls never reach it."""

import json
import os
import re
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from io import BufferedReader, FileIO
from pathlib import Path
from threading import Lock, Thread
from typing import Any

import psutil

from tracemine.agents.mcp.meeting import PROXY, RUN, lineage, meeting_place
from tracemine.errors import InputError
from tracemine.text import as_text

_HARMLESS = re.compile(
    r"initialize|ping|server/discover|tools/list|(notifications|resources|prompts|completion|logging|subscriptions)/.+"
)
"""The methods that the protocol defines as changing nothing. Any other may be an extension that acts."""
_BLOCKS = {"text": "text", "image": "data", "audio": "data", "resource": "resource", "resource_link": "uri"}
_NO_RUN = "this agent was started or used for replay, and no tracemine run has claimed the call, so it did not run"
_SECONDS_TO_ANSWER = 60
_SECONDS_TO_END = 2


class Proxy:
    def __init__(self, command: Sequence[str], prefix: str) -> None:
        self._command, self._prefix = command, prefix
        try:
            self._place = meeting_place()
        except OSError as error:
            raise InputError(f"tracemine mcp cannot find its run here: {error.strerror}. See docs/agents.md.") from None
        # As it is now, since the processes above may end before this one does.
        self._born = lineage(os.getpid())
        self._may_go_live = not self._born.is_switched
        self._output_schemas: dict[str, Any] = {}
        self._writing = Lock()

    def serve(self) -> int:
        """Relay until the client or the server ends, and return the server's exit code."""
        with ExitStack() as stack:
            mark = self._place / f"{os.getpid()}-{psutil.Process().create_time():.0f}{PROXY}"
            mark.touch()
            stack.callback(mark.unlink, missing_ok=True)
            try:
                server = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            except OSError as error:
                raise InputError(f"Cannot run {self._command[0]}: {error.strerror}. Correct what follows --.") from None
            stack.callback(server.kill)
            self._ask(None, is_greeting=True)
            Thread(target=self._from_client, args=(server,), daemon=True).start()
            assert server.stdout
            for line in server.stdout:
                self._note_tools(line)
                self._to_client(line)
            return server.wait()

    def _from_client(self, server: "subprocess.Popen[bytes]") -> None:
        assert server.stdin
        try:
            # Not sys.stdin, whose lock Python waits for at exit.
            with suppress(OSError), server.stdin:
                for line in BufferedReader(FileIO(0, closefd=False)):
                    for message in filter(self._may_pass, self._messages(line)):
                        # Written anew, so that the server cannot read in it what was not read here.
                        server.stdin.write(json.dumps(message).encode() + b"\n")
                        server.stdin.flush()
        finally:
            with suppress(subprocess.TimeoutExpired):
                server.wait(_SECONDS_TO_END)
            server.terminate()

    def _messages(self, line: bytes) -> list[dict[str, Any]]:
        with suppress(ValueError, RecursionError):
            sent = json.loads(line) if line.strip() else []
            batch = sent if isinstance(sent, list) else [sent]
            if all(isinstance(message, dict) for message in batch):
                return batch
        self._reply({"id": None}, error={"code": -32700, "message": "Parse error"})
        return []

    def _may_pass(self, message: dict[str, Any]) -> bool:
        """Tell whether the server is to get a message. One that it does not get is answered here."""
        method, params = message.get("method"), message.get("params")
        if method is None or _HARMLESS.fullmatch(str(method)):
            return True
        if method == "tools/call" and isinstance(params, dict) and isinstance(name := params.get("name"), str):
            served = self._ask({"name": self._prefix + name, "args": params.get("arguments") or {}})
            if not served.get("forward"):
                self._reply(message, result=_tool_result(served, self._output_schemas.get(name)))
        elif not (served := self._ask(None)).get("forward"):
            self._reply(message, error={"code": -32601, "message": f"tracemine does not pass on {method} under replay"})
        return bool(served.get("forward"))

    def _ask(self, call: dict[str, Any] | None, *, is_greeting: bool = False) -> dict[str, Any]:
        """Return what the run that this agent is under says of a call, or what holds without one."""
        keys = [*self._born.keys, *lineage(os.getpid()).keys]
        with ExitStack() as stack:
            for key in dict.fromkeys(keys if is_greeting else [*keys, *self._born.nearby]):
                found = (_connected(path) for path in self._place.glob(f"{key}.*{RUN}"))
                if peers := [stack.enter_context(peer) for peer in found if peer]:
                    break
            else:
                return {"forward": True} if self._may_go_live else {"error": _NO_RUN}
            served = {"error": "two tracemine runs are using this agent, so the call did not run"}
            if len(peers) == 1:
                served = _exchange(peers[0], {"traceparent": self._born.traceparent, "call": call, "sure": key in keys})
        # A trial may go on calling after its run has ended.
        self._may_go_live &= bool(served.get("forward"))
        return served

    def _note_tools(self, line: bytes) -> None:
        if b"outputSchema" in line:
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
                tools = json.loads(line)["result"]["tools"]
                self._output_schemas |= {tool["name"]: tool.get("outputSchema") for tool in tools}

    def _reply(self, request: dict[str, Any], **outcome: Any) -> None:
        if "id" in request:
            self._to_client(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}).encode() + b"\n")

    def _to_client(self, line: bytes) -> None:
        with self._writing, suppress(BrokenPipeError):
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()


def _connected(path: Path) -> socket.socket | None:
    """Return None for what a killed run left behind."""
    peer = socket.socket(socket.AF_UNIX)
    try:
        peer.connect(str(path))
    except (ConnectionRefusedError, FileNotFoundError):
        peer.close()
        return None
    return peer


def _exchange(peer: socket.socket, message: dict[str, Any]) -> dict[str, Any]:
    try:
        peer.settimeout(_SECONDS_TO_ANSWER)
        peer.sendall(json.dumps(message).encode() + b"\n")
        with peer.makefile("rb") as file:
            served: dict[str, Any] = json.loads(file.readline())
    except (OSError, ValueError):
        return {"error": _NO_RUN}
    return served


def _tool_result(served: dict[str, Any], schema: Any) -> dict[str, Any]:
    """Return a recording as MCP writes a result. A trace may hold the whole of one, its blocks, or just the value."""
    value = served.get("error", served.get("result"))
    if isinstance(value, dict) and _are_blocks(value.get("content")):
        result = {key: item for key, item in value.items() if item is not None}
    else:
        blocks = [value] if _are_blocks([value]) else value
        text = [{"type": "text", "text": "" if value is None else as_text(value)}]
        result = {"content": blocks if _are_blocks(blocks) else text, "isError": "error" in served}
    if isinstance(schema, dict) and not result.get("isError") and "structuredContent" not in result:
        # A client refuses a result without this, once the tool has promised one.
        result["structuredContent"] = _structured([block.get("text", "") for block in result["content"]], schema)
    return {"resultType": "complete", **result}


def _are_blocks(value: Any) -> bool:
    blocks = value if isinstance(value, list) else ()
    return bool(blocks) and all(isinstance(one, dict) and _BLOCKS.get(str(one.get("type"))) in one for one in blocks)


def _structured(texts: list[str], schema: dict[str, Any]) -> Any:
    def parsed(text: str, shape: Any) -> Any:
        with suppress(ValueError):
            return text if isinstance(shape, dict) and shape.get("type") == "string" else json.loads(text)
        return text

    fields = schema.get("properties") or {}
    whole = parsed(texts[0], schema)
    if list(fields) != ["result"] or (isinstance(whole, dict) and list(whole) == ["result"]):
        return whole
    # Servers wrap what is not an object in one, and send a list as a block an item.
    shape = fields["result"]
    if isinstance(shape, dict) and shape.get("type") == "array" and (texts[1:] or not isinstance(whole, list)):
        return {"result": [parsed(text, shape.get("items")) for text in texts]}
    return {"result": parsed(texts[0], shape)}
