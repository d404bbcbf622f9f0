"""The agent under test, whatever its form, as a source of fresh `Session`s."""

import dataclasses
import inspect
import json
from collections.abc import Callable
from typing import Any

from taximeter.concurrency import WorkerThread
from taximeter.errors import AgentError, UsageError
from taximeter.targets.base import Session

_FORMS = "an Agent, a function (prompt) -> reply, or a class or function that makes one"


class PythonTarget:
    """An `Agent`, a function, or a factory of either."""

    def __init__(self, agent: Any, model: Any = None) -> None:
        self._agent = agent
        self._arguments: dict[str, Any] | None = None
        if _is_built_in(agent):
            self._agent, self.remembers = agent.fresh(model), True
        elif not callable(agent):
            hint = "; pass its class, so that each trial gets a new one" if hasattr(agent, "send") else ""
            raise UsageError(f"the agent must be {_FORMS}, not {type(agent).__name__}{hint}")
        elif inspect.isclass(agent) or not set(_required(agent)) - {"model"}:
            self._arguments, self.remembers = _factory_arguments(agent, model), True
        elif model is not None:
            raise UsageError(f"--model cannot reach {name_of(agent)}: make it a factory with a `model` parameter")
        else:
            self.remembers = _takes_history(agent)

    async def open(self) -> Session:
        # One thread for the whole trial, since what a factory makes may be bound to its thread, as sqlite3 is.
        worker = WorkerThread()
        try:
            made = self._agent if self._arguments is None else await worker.call(self._agent, **self._arguments)
            if not _is_built_in(made):
                return self._function_session(made, worker)
        except BaseException:
            worker.close()
            raise
        worker.close()
        return _AgentSession(made.fresh())

    async def close(self) -> None:
        """It holds nothing between trials."""

    def _function_session(self, made: Any, worker: WorkerThread) -> Session:
        if self._arguments is None:
            return _FunctionSession(made, None, worker, takes_history=self.remembers)
        if not callable(function := getattr(made, "send", made)):
            raise UsageError(f"the agent's factory made a {type(made).__name__}, which has no `send` or `__call__`")
        return _FunctionSession(function, getattr(made, "close", None), worker, takes_history=_takes_history(function))


class _AgentSession:
    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self.on_text: Callable[[str], None] | None = None

    async def send(self, prompt: str) -> str:
        return str(await self._agent.send_async(prompt, on_text=self.on_text))

    async def close(self) -> None:
        await self._agent.close_async()


class _FunctionSession:
    def __init__(
        self, function: Callable[..., Any], close: object, worker: WorkerThread, *, takes_history: bool
    ) -> None:
        self._function, self._close, self._worker = function, close, worker
        self._history: list[dict[str, str]] | None = [] if takes_history else None
        self._busy = False

    async def send(self, prompt: str) -> str:
        extra = {} if self._history is None else {"history": [dict(message) for message in self._history]}
        self._busy = True
        result = await self._worker.call(self._function, prompt, **extra)
        if inspect.isasyncgen(result):
            result = "".join([str(piece) async for piece in result])
        elif inspect.isgenerator(result):
            result = await self._worker.run("".join, result)
        self._busy = False
        reply = _as_text(result)
        if self._history is not None:
            self._history += [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
        return reply

    async def close(self) -> None:
        # After a timeout the trial's thread may never come back.
        worker = WorkerThread() if self._busy else self._worker
        try:
            if callable(self._close):
                await worker.call(self._close)
        finally:
            worker.close()
            self._worker.close()


def stream_to(session: Session, on_text: Callable[[str], None]) -> None:
    """Have the reply's text shown as it arrives, where the session can do that."""
    if isinstance(session, _AgentSession):
        session.on_text = on_text


def name_of(agent: object) -> str:
    return getattr(agent, "__qualname__", None) or getattr(agent, "name", None) or type(agent).__name__


def _is_built_in(agent: object) -> bool:
    return not inspect.isclass(agent) and hasattr(agent, "fresh") and hasattr(agent, "send_async")


def _parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        return dict(inspect.signature(function).parameters)
    except ValueError:  # some built-ins have no signature
        return {"prompt": inspect.Parameter("prompt", inspect.Parameter.POSITIONAL_ONLY)}


def _required(function: Callable[..., Any]) -> list[str]:
    """A function's `*args` counts, since it is most likely an unwrapped decorator's."""
    ignored: list[object] = [inspect.Parameter.VAR_KEYWORD]
    if inspect.isclass(function):
        ignored.append(inspect.Parameter.VAR_POSITIONAL)
    return [name for name, p in _parameters(function).items() if p.default is p.empty and p.kind not in ignored]


def _takes_history(function: Callable[..., Any]) -> bool:
    required = [name for name in _required(function) if name != "history"]
    if len(required) > 1:
        raise UsageError(f"{name_of(function)} needs {', '.join(required)}, but is given only a prompt and `history`")
    return "history" in _parameters(function)


def _factory_arguments(factory: Callable[..., Any], model: Any) -> dict[str, Any]:
    if model is not None and "model" not in _parameters(factory):
        raise UsageError(f"--model cannot reach {name_of(factory)}: give it a `model` parameter")
    arguments = {} if model is None else {"model": model}
    if missing := [name for name in _required(factory) if name not in arguments]:
        hint = "pass --model" if missing == ["model"] else "wrap it in a function that takes no argument"
        raise UsageError(f"{name_of(factory)} needs {', '.join(missing)}; {hint}")
    return arguments


def _as_text(result: Any) -> str:
    """Structured output is checked as its JSON."""
    if isinstance(result, str):
        return result
    if hasattr(result, "model_dump_json"):
        return str(result.model_dump_json())
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        result = dataclasses.asdict(result)
    try:
        if result is not None:
            return json.dumps(result, ensure_ascii=False)
    except (TypeError, ValueError):
        pass
    raise AgentError(f"the agent returned {type(result).__name__}; it must return its reply as text or JSON data")
