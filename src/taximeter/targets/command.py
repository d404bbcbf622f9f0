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
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_SUBSTITUTION = r"\$\([^)]*\)|`[^`]*`"
# A comment, an escaped quote or backslash, a quoted string or a bare placeholder.
_STRETCH = re.compile(rf"""(?<!\S)#.*|\\["'\\]|'[^']*'|"(?:\\[\s\S]|{_SUBSTITUTION}|[^"\\])*+"|{{\w+}}""")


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

    if isinstance(command, str):
        return _filled_for_the_shell(command, given)
    return shlex.join(_PLACEHOLDER.sub(lambda found: given.get(found[1], found[0]), word) for word in command)


def _filled_for_the_shell(line: str, given: Mapping[str, str]) -> str:
    def fill(stretch: re.Match[str]) -> str:
        text = stretch[0]
        if text[0] != '"':
            return _filled(text, "'" if text[0] == "'" else "", given)
        # Quoting starts anew inside a command substitution.
        parts = enumerate(re.split(f"({_SUBSTITUTION})", text))
        return "".join(_filled_for_the_shell(part, given) if n % 2 else _filled(part, '"', given) for n, part in parts)

    return _STRETCH.sub(fill, line)


def _filled(text: str, quote: str, given: Mapping[str, str]) -> str:
    """Inside the user's own `quote`, ours would be part of the value, so theirs is closed around it."""

    def fill(found: re.Match[str]) -> str:
        if (value := given.get(found[1])) is None:
            return found[0]
        return value if shlex.quote(value) == value else quote + shlex.quote(value) + quote

    return _PLACEHOLDER.sub(fill, text)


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
