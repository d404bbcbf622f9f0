"""Tools from an MCP server, through the official SDK."""

import asyncio
import json
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

from taximeter.agent.tools import Tool, ToolError
from taximeter.errors import AgentError, UsageError
from taximeter.records import ToolSpec

_CONNECT_SECONDS = 60


def mcp_tools(
    server: str | Sequence[str],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
) -> "McpTools":
    """All the tools of an MCP server, for an `Agent`'s `tools`. Each conversation gets a connection of its own.

    `server` is a URL (with `headers`), or a command that speaks MCP on its standard streams (with `env` and `cwd`).
    """
    try:
        from mcp import Client  # noqa: F401
    except ImportError:
        raise UsageError("MCP tools need the extra `mcp`: pip install 'taximeter[mcp]'") from None
    if isinstance(server, str) and not server.startswith(("http://", "https://")):
        server = shlex.split(server)
    if not server:
        raise UsageError("mcp_tools needs a URL or a command")
    return McpTools(server, env, cwd, headers)


@dataclass(frozen=True, slots=True)
class McpTools:
    """Says how to reach one MCP server. Its tools can be used for as long as a `connect` block lasts."""

    server: str | Sequence[str]
    env: Mapping[str, str] | None
    cwd: str | PathLike[str] | None
    headers: Mapping[str, str] | None

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[list[Tool]]:
        # The SDK must be left in the task that entered it, and a conversation outlives any one turn's task.
        ready: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        done = asyncio.Event()
        holder = asyncio.create_task(self._hold(ready, done))
        try:
            either: list[asyncio.Future[Any]] = [ready, holder]
            await asyncio.wait(either, timeout=_CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if not ready.done():
                cause = _first_cause(holder.exception()) if holder.done() else f"no answer in {_CONNECT_SECONDS} s"
                name = self.server if isinstance(self.server, str) else shlex.join(self.server)
                raise AgentError(f"cannot connect to the MCP server `{name}`: {cause}")
            yield ready.result()
        finally:
            done.set()
            if not ready.done():
                holder.cancel()
            await asyncio.gather(holder, return_exceptions=True)

    async def _hold(self, ready: asyncio.Future[list[Tool]], done: asyncio.Event) -> None:
        from mcp import Client

        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(Client(await self._transport(stack)))
            page = await client.list_tools()
            listed = list(page.tools)
            while page.next_cursor:
                page = await client.list_tools(cursor=page.next_cursor)
                listed += page.tools
            specs = [ToolSpec(tool.name, tool.description or "", tool.input_schema) for tool in listed]
            ready.set_result([Tool(spec, partial(_call, client, spec.name)) for spec in specs])
            await done.wait()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        import httpx2
        from mcp import StdioServerParameters
        from mcp.client.streamable_http import streamable_http_client

        if not isinstance(self.server, str):
            command, *arguments = self.server
            env, cwd = dict(self.env) if self.env else None, str(self.cwd) if self.cwd else None
            return StdioServerParameters(command=command, args=arguments, env=env, cwd=cwd)
        http = httpx2.AsyncClient(headers=self.headers, timeout=httpx2.Timeout(30, read=None))
        return streamable_http_client(self.server, http_client=await stack.enter_async_context(http))


async def _call(client: Any, name: str, arguments: dict[str, Any]) -> str:
    result = await client.call_tool(name, arguments)
    texts = [text for block in result.content if (text := _text(block))]
    # A server should repeat a structured result as text, but need not.
    if result.structured_content is not None and not any(
        block.type == "text" and block.text for block in result.content
    ):
        texts.insert(0, json.dumps(result.structured_content, ensure_ascii=False))
    text = "\n".join(texts)
    if result.is_error:
        raise ToolError(text)
    return text


def _text(block: Any) -> str:
    if block.type == "resource_link":
        return f"[{block.name}]({block.uri}){f': {block.description}' if block.description else ''}"
    content = getattr(block, "resource", block)
    if (text := getattr(content, "text", None)) is not None:
        return str(text)
    return f"[{block.type} content{f' at {content.uri}' if block.type == 'resource' else ''}, not shown]"


def _first_cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}"
