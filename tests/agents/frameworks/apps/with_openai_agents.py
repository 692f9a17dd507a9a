import sys

from agents import Agent, HostedMCPTool, OpenAIChatCompletionsModel, Runner, function_tool, set_trace_processors
from agents.mcp import MCPServerStdio
from openai import AsyncOpenAI
from shop import PROMPT, create_refund, lookup_order

set_trace_processors([])
model = OpenAIChatCompletionsModel("scripted", AsyncOpenAI())
agent = Agent("billing", instructions=PROMPT, model=model, tools=[*map(function_tool, (lookup_order, create_refund))])


def over_mcp():
    server = MCPServerStdio({"command": sys.executable, "args": ["server.py"]}, client_session_timeout_seconds=120)
    return agent.clone(tools=[], mcp_servers=[server])


def handing_off():
    return Agent("desk", model=model, handoffs=[agent])


def delegating():
    return Agent("desk", model=model, tools=[agent.as_tool("ask_billing", "Ask billing.")])


def approving():
    return agent.clone(tools=[function_tool(lookup_order), function_tool(create_refund, needs_approval=True)])


def hosted():
    server = {"type": "mcp", "server_label": "shop", "server_url": "http://127.0.0.1:1"}
    return agent.clone(tools=[*agent.tools, HostedMCPTool(server)])


if __name__ == "__main__":
    from langfuse import get_client
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    langfuse = get_client()
    OpenAIAgentsInstrumentor().instrument()
    Runner.run_sync(agent, sys.argv[1])
    langfuse.flush()
