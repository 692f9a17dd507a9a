"""`tracemine mcp`: a proxy before a real MCP server, and the run's side, which knows whose call it is."""
