"""The built-in agent: ask the model, run the tools it asks for, and repeat until it answers."""

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Self

from taximeter.agent.compaction import compacted, estimated_tokens
from taximeter.agent.examples import Example, example_history
from taximeter.agent.mcp import McpTools
from taximeter.agent.toolbox import Toolbox
from taximeter.agent.tools import Tool, function_tool
from taximeter.concurrency import run_blocking
from taximeter.errors import AgentError, UsageError
from taximeter.metering.scope import acting_as, owner
from taximeter.models.choose import DEFAULT_MODEL, resolve_model
from taximeter.models.hosted import ModelError
from taximeter.models.protocol import Fix, HistoryEntry, Model, Request
from taximeter.records import Message
from taximeter.wire.shapes import ParsedResponse

# The provider wants the turn sent back so that it can go on.
_UNFINISHED = ("pause_turn", "compaction")

_callers_model: ContextVar[Model | None] = ContextVar("taximeter_callers_model", default=None)


class Agent:
    """A conversation with a model that can use tools.

    `tools` are plain functions, sync or async, `knowledge(...)`, `mcp_tools(...)` and other agents' `as_tool(...)`.
    With no `model`, a subagent uses its caller's, and any other agent Claude Haiku 4.5. Once the context passes
    `compact_at` tokens, older turns are folded into a summary. `settings` are added to each request's body.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        system: str = "",
        tools: Sequence[Callable[..., Any] | Tool | McpTools] = (),
        examples: Sequence[Example] = (),
        name: str | None = None,
        max_steps: int = 20,
        max_tokens: int = 4096,
        tool_timeout: float | None = 60,
        compact_at: int | None = 100_000,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name
        self._model = None if model is None else resolve_model(model)
        self._system = system
        self._tools = [_as_source(tool) for tool in tools]
        self._examples = example_history(examples)
        self._max_steps = max_steps
        self._max_tokens = max_tokens
        self._tool_timeout = tool_timeout
        self._compact_at = compact_at
        self._settings = dict(settings or {})
        self._start_over()

    @property
    def history(self) -> list[Message]:
        """The conversation so far, without the examples."""
        return [entry.message for entry in self._history]

    def send(self, prompt: str, *, on_text: Callable[[str], None] | None = None) -> str:
        """Take one turn and return the reply. `on_text` gets the model's text as it streams in."""
        return run_blocking(self.send_async(prompt, on_text=on_text))

    async def send_async(self, prompt: str, *, on_text: Callable[[str], None] | None = None) -> str:
        """If the turn fails or is cancelled, the history stays as it was before it."""
        if not prompt.strip():
            raise UsageError("the prompt is empty")
        model = self._model or _callers_model.get() or resolve_model(DEFAULT_MODEL)
        token = _callers_model.set(model)
        try:
            await self._toolbox.open()
            return await self._turn(model, prompt, on_text)
        except ModelError as error:
            # We wrote the request, so its trial is no FAIL, even if a caller or a parent agent carries on.
            if error.fault.kind == "request" and (scope := owner()) and scope.attribution == "exact":
                scope.meter.note_problem(str(error))
            raise
        finally:
            _callers_model.reset(token)

    def fresh(self, model: str | Model | None = None) -> Self:
        """The same agent with no history, on another model if one is given."""
        other = copy.copy(self)
        other._model = self._model if model is None else resolve_model(model)
        other._start_over()
        return other

    def as_tool(self, name: str, description: str) -> Tool:
        """This agent as a subagent: each use has a history of its own, and only the answer comes back."""

        async def ask(question: str) -> str:
            subagent = self.fresh()
            try:
                with acting_as(self.name or name):
                    return await subagent.send_async(question)
            finally:
                await subagent.close_async()

        return replace(function_tool(ask, name=name, description=description), subagent=self)

    def close(self) -> None:
        """Disconnect from MCP servers. An agent that has none needs no closing."""
        run_blocking(self.close_async())

    async def close_async(self) -> None:
        await self._toolbox.close()

    def _start_over(self) -> None:
        self._history: list[HistoryEntry] = []
        self._context_tokens = 0
        self._fixes: set[Fix] = set()
        self._toolbox = Toolbox(self._tools, self._tool_timeout)

    async def _turn(self, model: Model, prompt: str, on_text: Callable[[str], None] | None) -> str:
        history, news, tokens = self._history, [HistoryEntry(Message("user", prompt))], self._context_tokens
        threshold = self._compact_at and min(self._compact_at, (model.window or sys.maxsize) * 2 // 3)
        for _ in range(self._max_steps):
            history = [*history, *news]
            if threshold and tokens + estimated_tokens(news) > threshold:
                history = await compacted(
                    history, model, threshold=threshold, max_tokens=self._max_tokens, fixes=self._fixes
                )
            parsed = await model.complete(self._request(history, on_text))
            answer = HistoryEntry(parsed.message, parsed.native)
            tokens = (parsed.context_tokens or estimated_tokens(history)) + estimated_tokens([answer])
            if parsed.stop_reason == "tool_use" and parsed.message.tool_calls:
                news = [HistoryEntry(result) for result in await self._toolbox.run(parsed.message.tool_calls)]
            elif parsed.stop_reason in _UNFINISHED:
                news = []
            else:
                # A refused turn is forgotten, since it would get every later one refused too.
                if parsed.stop_reason != "refusal":
                    self._history, self._context_tokens = [*history, _last_word(parsed)], tokens
                return parsed.message.text
            history = [*history, answer]
        raise AgentError(f"the agent was still calling tools after {self._max_steps} steps (max_steps)")

    def _request(self, history: list[HistoryEntry], on_text: Callable[[str], None] | None) -> Request:
        return Request(
            system=self._system,
            history=[*self._examples, *history],
            tools=self._toolbox.specs,
            max_tokens=self._max_tokens,
            settings=self._settings,
            on_text=on_text,
            fixes=self._fixes,
        )


def models_of(agent: Agent, inherited: Model | None = None) -> list[Model]:
    """The models that an agent and its subagents will call."""
    model = agent._model or inherited or resolve_model(DEFAULT_MODEL)
    subagents = [tool.subagent for tool in agent._tools if isinstance(tool, Tool) and tool.subagent]
    return list(dict.fromkeys([model, *(other for sub in subagents for other in models_of(sub, model))]))


def outline_of(agent: Agent) -> str:
    """A text that changes when what the agent or a subagent sends does."""
    tools = [(t.spec, t.subagent and outline_of(t.subagent)) if isinstance(t, Tool) else t.server for t in agent._tools]
    return repr((getattr(agent._model, "name", None), agent._system, agent._examples, agent._settings, tools))


def _as_source(tool: Callable[..., Any] | Tool | McpTools) -> Tool | McpTools:
    if isinstance(tool, Tool | McpTools):
        return tool
    if not callable(tool):
        hint = "; use its as_tool(name, description)" if isinstance(tool, Agent) else ""
        raise UsageError(f"a tool must be a function, not {type(tool).__name__}{hint}")
    return function_tool(tool)


def _last_word(parsed: ParsedResponse) -> HistoryEntry:
    """The answer that ends a turn, in a form that is valid to send back: not empty, and with no unanswered call."""
    text = parsed.message.text
    if not text.strip() and parsed.stop_reason not in ("end_turn", "stop_sequence", "tool_use"):
        raise AgentError(f"the model stopped ({parsed.stop_reason or 'no reason given'}) before it said anything")
    if text.strip() and not parsed.message.tool_calls:
        return HistoryEntry(parsed.message, parsed.native)
    return HistoryEntry(Message("assistant", text.strip() or "(no reply)"))
