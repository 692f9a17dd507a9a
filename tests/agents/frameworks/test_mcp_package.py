"""`tracemine mcp` between the real `mcp` package's client and its server."""

import json
import sys
from pathlib import Path

import pytest

from tests.support import REPOSITORY, tracemine, write
from tests.support.running import cases

pytestmark = pytest.mark.frameworks

SERVER = """\
from pathlib import Path
from pydantic import BaseModel
try:
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server

class Order(BaseModel):
    charges: list[float]

server = Server("shop")
KINDS = [("order", Order, Order(charges=[])), ("note", str, ""), ("ids", list[int], []), ("total", int, 0)]
for name, kind, real in KINDS:
    def tool(key: str, real=real):
        Path("ran").touch()
        return real
    tool.__annotations__["return"] = kind
    server.add_tool(tool, name=name)
server.run()
"""
AGENT = """\
import asyncio, json, sys
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

async def main(key):
    server = StdioServerParameters(command="env", args=[*%r, "mcp", "--", sys.executable, "server.py"])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        results = [await session.call_tool(tool.name, {"key": key}) for tool in (await session.list_tools()).tools]
    dumped = [result.model_dump(by_alias=True) for result in results]
    print(json.dumps({"output": [one["structuredContent"] or one["isError"] for one in dumped]}))

asyncio.run(main(json.load(sys.stdin)["input"]))
"""


def test_typed_results_and_errors_pass_the_clients_own_validation_and_live_tools_run():
    write("server.py", SERVER)
    write("agent.py", AGENT % [f"PYTHONPATH={REPOSITORY}", sys.executable, "-m", "tracemine"])
    command = json.dumps([str(REPOSITORY / ".venv/frameworks/bin/python"), "agent.py"])
    write("tracemine.toml", f'[agent]\ncommand = {command}\ntools = "replay"')
    results = {"order": {"charges": [4.5]}, "note": "70315", "ids": [1, 2]}
    tools = [
        *({"name": name, "result": result} for name, result in results.items()),
        {"name": "total", "error": "down"},
    ]
    seen = [{"charges": [4.5]}, {"result": "70315"}, {"result": [1, 2]}, True]
    cases({"tools": tools, "must_call": {"name": "order", "args": {"key": "hi"}}, "must_include": json.dumps(seen)})

    tracemine("run")
    assert not Path("ran").exists()

    cases({"must_include": '{"result": 0}'})
    tracemine("run", "--tools", "live")
    assert Path("ran").exists()
