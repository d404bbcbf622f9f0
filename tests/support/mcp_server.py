"""A real MCP server: on its standard streams, or over HTTP on the listening socket whose descriptor it is given."""

import socket
import sys

from mcp.server import MCPServer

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


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run(sockets=[socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
