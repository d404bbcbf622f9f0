"""The agent under test, whatever its form, as a source of fresh `Session`s."""

import dataclasses
import inspect
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from taximeter.concurrency import WorkerThread
from taximeter.errors import AgentError, UsageError, did_you_mean
from taximeter.evals.checks.running import NO_STATE
from taximeter.targets.base import Session

_FORMS = "an Agent, a function (prompt) -> reply, or a class or function that makes one"


class PythonTarget:
    """An `Agent`, a function, or a factory of either, in this process.

    `model` and `parameters` go to a factory. With `has_state`, some case has a fixture, and `state` is a special name.
    """

    traced = True

    def __init__(
        self, agent: Any, model: Any = None, parameters: Mapping[str, str] | None = None, *, has_state: bool = False
    ) -> None:
        self._agent, self._special = agent, {"state"} if has_state else set()
        self._arguments: dict[str, Any] | None = None
        self.remembers, self.needs_state = True, False
        if _is_built_in(agent):
            self._agent = agent.fresh(model)
        elif not callable(agent):
            hint = "; pass its class, so that each trial gets a new one" if hasattr(agent, "send") else ""
            raise UsageError(f"the agent must be {_FORMS}, not {type(agent).__name__}{hint}")
        else:
            self.needs_state = has_state and "state" in _required(agent)
            if inspect.isclass(agent) or not set(_required(agent)) - {"model", *self._special, *(parameters or ())}:
                self._arguments = _factory_arguments(agent, model, parameters or {}, self._special)
            elif model is not None:
                raise UsageError(f"--model cannot reach {name_of(agent)}: make it a factory with a `model` parameter")
            else:
                self.remembers = _takes_history(agent, self._special)
        if parameters and self._arguments is None:
            raise UsageError(
                f"--set cannot reach {name_of(agent)}: make it a factory that takes {', '.join(parameters)}"
            )

    async def open(self, state: object = NO_STATE) -> Session:
        # One thread for the whole trial, since what a factory makes may be bound to its thread, as sqlite3 is.
        worker, made = WorkerThread(), self._agent
        try:
            if self._arguments is not None:
                made = await worker.call(made, **self._arguments, **_state_for(made, state))
            if not _is_built_in(made):
                return self._function_session(made, worker, state)
        except BaseException:
            worker.close()
            raise
        worker.close()
        return _AgentSession(made.fresh())

    async def close(self) -> None:
        """It holds nothing between trials."""

    def _function_session(self, made: Any, worker: WorkerThread, state: object) -> Session:
        function, close = made, None
        if self._arguments is not None:
            function, close = getattr(made, "send", made), getattr(made, "close", None)
            if not callable(function):
                raise UsageError(f"the agent's factory made a {type(made).__name__}, which has no `send` or `__call__`")
        takes_history = self.remembers if self._arguments is None else _takes_history(function, self._special)
        # A first parameter gets the prompt, whatever its name.
        if (given := _state_for(function, state)) and next(iter(_parameters(function))) != "state":
            function = partial(function, **given)
        return _FunctionSession(function, close, worker, takes_history=takes_history)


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


def _takes_history(function: Callable[..., Any], special: set[str]) -> bool:
    required = [name for name in _required(function) if name not in ("history", *special)]
    if len(required) > 1:
        hint = "; `state` needs a fixture" if "state" in required else ""
        raise UsageError(
            f"{name_of(function)} needs {', '.join(required)}, but is given only a prompt and `history`{hint}"
        )
    return "history" in _parameters(function)


def _state_for(function: Callable[..., Any], state: object) -> dict[str, object]:
    return {"state": state} if state is not NO_STATE and "state" in _parameters(function) else {}


def _factory_arguments(
    factory: Callable[..., Any], model: Any, texts: Mapping[str, str], special: set[str]
) -> dict[str, Any]:
    known = _parameters(factory)
    if model is not None and "model" not in known:
        raise UsageError(f"--model cannot reach {name_of(factory)}: give it a `model` parameter")
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())
    for name in texts.keys() - known.keys() if not takes_any else ():
        raise UsageError(f"--set {name}: {name_of(factory)} has no such parameter{did_you_mean(name, known)}")
    arguments = {name: _typed(name, text, known.get(name)) for name, text in texts.items()}
    arguments |= {} if model is None else {"model": model}
    if missing := [name for name in _required(factory) if name not in arguments and name not in special]:
        hints = {"model": "pass --model", "state": "give the suite a `fixture`"}
        hint = hints.get(", ".join(missing), "wrap it in a function that takes no argument")
        raise UsageError(f"{name_of(factory)} needs {', '.join(missing)}; {hint}")
    return arguments


def _typed(name: str, text: str, parameter: inspect.Parameter | None) -> object:
    """A value from the command line, as the number or flag that its parameter's annotation or default calls for."""
    kinds = set(re.findall(r"\w+", f"{parameter.annotation} {type(parameter.default)}")) if parameter else set()
    wanted = next((kind for kind in (float, int, bool) if kind.__name__ in kinds), None)
    if wanted is None or "str" in kinds:
        return text
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(wanted).validate_python(text)
    except ValidationError:
        with suppress(ValueError):
            if wanted is int and parameter and parameter.annotation is parameter.empty:
                return float(text)  # As for `temperature=0`.
        raise UsageError(f"--set {name}={text}: that parameter takes {wanted.__name__} values") from None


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
