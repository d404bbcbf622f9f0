"""One conversation's tools. Whatever goes wrong in one becomes an error result for the model."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack
from copy import deepcopy

from taximeter.agent.mcp import McpTools
from taximeter.agent.tools import Tool, ToolError
from taximeter.errors import UsageError
from taximeter.metering.scope import running_tool
from taximeter.models.fixes import valid_names
from taximeter.records import Message, ToolCall, ToolSpec


class Toolbox:
    """Runs the tools of one conversation, and holds its MCP connections until it is closed."""

    def __init__(self, sources: Sequence[Tool | McpTools], timeout: float | None) -> None:
        self._sources = sources
        self._timeout = timeout
        self._tools = by_name([source for source in sources if isinstance(source, Tool)])
        self._connections: AsyncExitStack | None = None

    @property
    def specs(self) -> list[ToolSpec]:
        return [tool.spec for tool in self._tools.values()]

    async def open(self) -> None:
        """Connect to the MCP servers, if that is not done yet."""
        if self._connections is None and not all(isinstance(source, Tool) for source in self._sources):
            async with AsyncExitStack() as stack:
                tools: list[Tool] = []
                for source in self._sources:
                    tools += [source] if isinstance(source, Tool) else await stack.enter_async_context(source.connect())
                self._tools = by_name(tools)
                self._connections = stack.pop_all()

    async def close(self) -> None:
        connections, self._connections = self._connections, None
        if connections:
            await connections.aclose()

    async def run(self, calls: Sequence[ToolCall]) -> list[Message]:
        if len(calls) == 1:
            return [await self._result(calls[0])]
        return await asyncio.gather(*map(self._result, calls))

    async def _result(self, call: ToolCall) -> Message:
        try:
            return Message("tool", await self._output(call) or "(no output)", tool_call_id=call.id)
        except ToolError as error:
            problem = str(error)
        except (Exception, SystemExit) as error:
            problem = f"{type(error).__name__}: {error}"
        # The prefix is the only mark of an error that the Chat API can carry.
        return Message("tool", f"Error: {problem}", tool_call_id=call.id, is_error=True)

    def _renamed(self, name: str) -> Tool | None:
        """The tool that was offered under this name, because the host would refuse its own."""
        return next((self._tools[own] for own, offered in valid_names(self._tools).items() if offered == name), None)

    async def _output(self, call: ToolCall) -> str:
        if (tool := self._tools.get(call.name) or self._renamed(call.name)) is None:
            raise ToolError(f"there is no tool {call.name!r}; the tools are: {', '.join(self._tools) or 'none'}")
        if not isinstance(call.arguments, dict):
            raise ToolError(f"the arguments of {call.name!r} must be a JSON object, not {call.arguments!r}")
        limit = asyncio.timeout(None if tool.subagent else self._timeout)
        try:
            async with limit:
                with running_tool(call):
                    return await tool.run(deepcopy(call.arguments))  # the history and the trace hold them too
        except TimeoutError:
            if limit.expired():
                raise ToolError(f"{call.name!r} timed out after {self._timeout:g} s") from None
            raise


def by_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if named.setdefault(tool.spec.name, tool) is not tool:
            raise UsageError(f"two tools are named {tool.spec.name!r}")
    return named
