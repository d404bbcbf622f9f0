"""An agent in any language: a command that is run once per turn, behind the proxy."""

import contextlib
import json
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from taximeter.errors import UsageError
from taximeter.evals.checks.running import NO_STATE
from taximeter.metering.proxy import Proxy
from taximeter.metering.scope import current_scope
from taximeter.targets.base import Session, TargetError, variables_of
from taximeter.targets.processes import ProxyOnDemand, ShellProcess

_CANNOT_RUN = (126, 127)


class CommandTarget:
    """A suite's `command`, for the length of a run. Its calls are metered through the proxy.

    A text is run by the shell, and a list as it is. The prompt goes to stdin, and stdout is the reply.
    """

    remembers, traced, needs_state = True, True, False

    def __init__(
        self,
        command: str | Sequence[str],
        folder: Path,
        model: str | None = None,
        parameters: Mapping[str, str] | None = None,
    ) -> None:
        self._line = command_line(command, model, parameters or {})
        self._folder = folder
        self._proxy = ProxyOnDemand()

    async def open(self, state: object = NO_STATE) -> Session:
        return _CommandSession(self._line, self._folder, self._proxy.get(), variables_of(state))

    async def close(self) -> None:
        await self._proxy.close()


def command_line(command: str | Sequence[str], model: str | None, parameters: Mapping[str, str]) -> str:
    """The line for the shell, with `{model}` and each parameter's `{name}` filled in as text."""
    line = command if isinstance(command, str) else shlex.join(command)
    given = {**parameters, **({} if model is None else {"model": model})}
    if "model" not in given and "{model}" in line:
        raise UsageError(f"the command `{line}` has a {{model}}; pass --model")
    for name in (name for name in given if f"{{{name}}}" not in line):
        flag = f"--set {name}" if name in parameters else "--model"
        raise UsageError(f"{flag} cannot reach the command `{line}`: put {{{name}}} in it")

    def for_the_shell(found: re.Match[str]) -> str:
        if (value := given.get(found[2])) is None:
            return found[0]
        # Inside the user's own quotes, ours would be part of the value, or would end theirs.
        return found[1] + value + found[1] if shlex.quote(value) == value else shlex.quote(value)

    if isinstance(command, str):
        return re.sub(r"""(["']?)\{(\w+)\}\1""", for_the_shell, command)
    return shlex.join(re.sub(r"\{(\w+)\}", lambda found: given.get(found[1], found[0]), word) for word in command)


class _CommandSession:
    def __init__(self, line: str, folder: Path, proxy: Proxy, variables: Mapping[str, str]) -> None:
        self._line, self._folder = line, folder
        self._history: list[dict[str, str]] = []
        self._processes: list[ShellProcess] = []
        self._cleanup = contextlib.ExitStack()
        scope = current_scope.get()
        assert scope is not None
        self._variables = {**variables, **self._cleanup.enter_context(proxy.route(scope))}
        self._history_file = Path(self._cleanup.enter_context(TemporaryDirectory()), "history.json")

    async def send(self, prompt: str) -> str:
        self._history_file.write_text(json.dumps(self._history))
        variables = {**self._variables, "TAXIMETER_HISTORY_FILE": str(self._history_file)}
        with TemporaryFile() as stdin:
            stdin.write(prompt.encode(errors="replace"))
            stdin.seek(0)
            self._processes.append(process := ShellProcess(self._line, self._folder, variables, stdin))
            code = await process.wait()
        if process.excess:
            raise TargetError(f"the command wrote more than {process.excess}, the limit for one turn", process.log)
        if code in _CANNOT_RUN:
            raise UsageError(f"cannot run `{self._line}` in {self._folder}: {process.log[-300:]}")
        if code:
            raise TargetError(f"the command {process.ending}", process.log)
        reply = process.stdout.decode("utf-8-sig", errors="replace").strip()
        self._history += [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
        return reply

    async def close(self) -> None:
        for process in self._processes:
            await process.stop()
        self._cleanup.close()
