import sys

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from shop import PROMPT, create_refund, lookup_order, mark

model, tools = ChatOpenAI(model="scripted"), [lookup_order, create_refund]
agent = create_agent(model, tools, system_prompt=PROMPT)


async def over_mcp():
    from langchain_mcp_adapters.client import MultiServerMCPClient

    client = MultiServerMCPClient({"shop": {"transport": "stdio", "command": sys.executable, "args": ["server.py"]}})
    return create_agent(model, await client.get_tools(), system_prompt=PROMPT)


@tool
def transfer_to_billing(runtime: ToolRuntime) -> Command:
    """Hand over to billing."""
    done = ToolMessage("Handed over.", tool_call_id=runtime.tool_call_id)
    return Command(goto="billing", graph=Command.PARENT, update={"messages": [*runtime.state["messages"], done]})


def handing_off():
    graph = StateGraph(MessagesState).add_node("desk", create_agent(model, [transfer_to_billing]))
    return graph.add_node("billing", agent).add_edge(START, "desk")


def delegating():
    @tool
    def ask_billing(input: str) -> str:
        """Ask billing."""
        return agent.invoke({"messages": [("user", input)]})["messages"][-1].text

    return create_agent(model, [ask_billing])


def approving():
    asking = HumanInTheLoopMiddleware({"create_refund": True})
    return create_agent(model, tools, system_prompt=PROMPT, middleware=[asking], checkpointer=InMemorySaver())


def hosted():
    return create_agent(model, [*tools, {"type": "mcp", "server_label": "shop", "server_url": "http://127.0.0.1:1"}])


def by_hand():
    def refund(state):
        create_refund("70315")
        return {"messages": [("assistant", "I refunded it.")]}

    return StateGraph(MessagesState).add_node(refund).add_edge(START, "refund").compile()


class Till:
    def void(self, order_id: str) -> None:
        """Void an order."""
        mark("void")


class Notify(BaseTool):
    name: str = "notify"
    description: str = "Tell the customer."

    def _run(self, text: str) -> None:
        mark("notify")


def made_late():
    till = Till()
    Till.tool = tool(till.void)

    def refund(state):
        @tool("pay_back")
        def pay(order_id: str) -> None:
            """Pay an order back."""
            mark("pay_back")

        @tool
        def close(order_id: str) -> None:
            """Close an order."""
            mark("close")

        till.void("70315")
        close.func("70315")
        Notify()._run("Done.")
        Notify().invoke({"text": "Done."})
        return {"messages": [("assistant", pay.invoke("70315"))]}

    return StateGraph(MessagesState).add_node(refund).add_edge(START, "refund")


if __name__ == "__main__":
    from langfuse import get_client
    from langfuse.langchain import CallbackHandler

    agent.invoke({"messages": [{"role": "user", "content": sys.argv[1]}]}, {"callbacks": [CallbackHandler()]})
    get_client().flush()
