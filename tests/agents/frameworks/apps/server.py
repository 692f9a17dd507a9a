from mcp.server.fastmcp import FastMCP
from shop import create_refund, lookup_order

server = FastMCP("shop", log_level="ERROR")
server.add_tool(lookup_order)
server.add_tool(create_refund)
server.run()
