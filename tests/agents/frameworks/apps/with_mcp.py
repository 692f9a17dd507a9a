"""A loop written by hand, on the bare OpenAI and MCP clients."""

import asyncio
import json
import sys
from pathlib import Path

from langfuse import get_client, observe
from langfuse.openai import AsyncOpenAI

PROMPT = Path("prompt.txt").read_text()


@observe(capture_input=False, capture_output=False)
async def agent(request):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    server = StdioServerParameters(command=sys.executable, args=["server.py"])
    messages = [{"role": "system", "content": PROMPT}, *request["messages"]]
    async with stdio_client(server) as streams, ClientSession(*streams) as session, AsyncOpenAI() as client:
        await session.initialize()
        listed = (await session.list_tools()).tools
        tools = [{"type": "function", "function": {"name": one.name, "parameters": one.inputSchema}} for one in listed]
        while True:
            said = (await client.chat.completions.create(model="scripted", messages=messages, tools=tools)).choices[0]
            messages.append(said.message.model_dump(exclude_none=True))
            if not said.message.tool_calls:
                return {"output": said.message.content}
            for call in said.message.tool_calls:
                result = await session.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


if __name__ == "__main__":
    asyncio.run(agent({"messages": [{"role": "user", "content": sys.argv[1]}]}))
    get_client().flush()
