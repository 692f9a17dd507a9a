import sys

import shop
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, RunContext, Tool
from shop import PROMPT, create_refund

MODEL = "openai-chat:scripted"
agent = Agent(MODEL, system_prompt=PROMPT, tools=[create_refund])


@agent.tool
async def lookup_order(run: RunContext, order_id: str) -> shop.Order:
    """Look an order up."""
    return shop.lookup_order(order_id)


def over_mcp():
    from fastmcp.client.transports import StdioTransport
    from pydantic_ai.mcp import MCPToolset

    server = MCPToolset(StdioTransport(sys.executable, ["server.py"]), init_timeout=120)
    return Agent(MODEL, instructions=PROMPT, toolsets=[server])


class Outcome(BaseModel):
    input: str


def structured():
    return Agent(MODEL, instructions=PROMPT, tools=[lookup_order, create_refund], output_type=Outcome)


def delegating():
    async def ask_billing(input: str) -> str:
        """Ask billing."""
        return (await agent.run(input)).output

    return Agent(MODEL, tools=[ask_billing])


def approving():
    tools = [lookup_order, Tool(create_refund, requires_approval=True)]
    return Agent(MODEL, instructions=PROMPT, tools=tools, output_type=[str, DeferredToolRequests])


def hosted():
    from pydantic_ai.capabilities import NativeTool
    from pydantic_ai.native_tools import MCPServerTool

    server = NativeTool(MCPServerTool(id="shop", url="http://127.0.0.1:1"))
    return Agent("openai-responses:scripted", tools=[lookup_order, create_refund], capabilities=[server])


if __name__ == "__main__":
    from langfuse import get_client

    langfuse = get_client()
    Agent.instrument_all()
    agent.run_sync(sys.argv[1])
    langfuse.flush()
