"""A real MCP server: on its standard streams, or over HTTP on the listening socket whose descriptor it is given."""

import socket
import sys

from mcp.server import MCPServer
from mcp.types import CallToolResult, ResourceLink

server = MCPServer("counter", log_level="CRITICAL")
total = 0


@server.tool()
def add(amount: int) -> int:
    """Add to the running total."""
    global total
    total += amount
    return total


@server.tool()
def crash() -> str:
    """Always fails."""
    raise RuntimeError("no")


@server.tool(name="orders.find")
def find_order() -> CallToolResult:
    """Gives a structured result and a link, and no text."""
    link = ResourceLink(type="resource_link", name="invoice", uri="https://shop.example/invoices/7")
    return CallToolResult(content=[link], structured_content={"paid": True, "note": None, "shop": "caf\u00e9"})


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run(sockets=[socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
