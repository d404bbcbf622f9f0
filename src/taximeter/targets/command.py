"""An agent in any language: a command that is run once per turn, behind the proxy."""

import asyncio
import contextlib
import json
import os
import re
import shlex
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO, TYPE_CHECKING, Any

from taximeter.errors import UsageError
from taximeter.evals.checks.running import NO_STATE
from taximeter.metering.scope import current_scope
from taximeter.targets.base import Session, TargetError, variables_of

if TYPE_CHECKING:
    from taximeter.metering.proxy import Proxy

_CANNOT_RUN = (126, 127)
_STDERR_CHARACTERS = 4000


class CommandTarget:
    """A text is run by the shell, and a list as it is. The prompt goes to stdin, and stdout is the reply."""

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
        self._proxy: asyncio.Task[Proxy] | None = None

    async def open(self, state: object = NO_STATE) -> Session:
        self._proxy = self._proxy or asyncio.create_task(_started_proxy())
        return _CommandSession(self._line, self._folder, await asyncio.shield(self._proxy), variables_of(state))

    async def close(self) -> None:
        proxy, self._proxy = self._proxy, None
        if proxy:
            await (await proxy).close()


def command_line(command: str | Sequence[str], model: str | None, parameters: Mapping[str, str]) -> str:
    """The line for the shell, with `{model}` and each parameter's `{name}` filled in as text."""
    line = command if isinstance(command, str) else shlex.join(command)
    given = {**parameters, **({} if model is None else {"model": model})}
    if "model" not in given and "{model}" in line:
        raise UsageError(f"the command `{line}` has a {{model}}; pass --model")
    for name in (name for name in given if f"{{{name}}}" not in line):
        flag = f"--set {name}" if name in parameters else "--model"
        raise UsageError(f"{flag} cannot reach the command `{line}`: put {{{name}}} in it")

    def filled(text: str, quote: Callable[[str], str]) -> str:
        return re.sub(r"\{(\w+)\}", lambda found: quote(given[found[1]]) if found[1] in given else found[0], text)

    return filled(command, shlex.quote) if isinstance(command, str) else shlex.join(filled(w, str) for w in command)


async def _started_proxy() -> "Proxy":
    from taximeter.metering.proxy import Proxy

    proxy = Proxy()
    await proxy.start()
    return proxy


class _CommandSession:
    def __init__(self, line: str, folder: Path, proxy: "Proxy", variables: Mapping[str, str]) -> None:
        self._line, self._folder = line, folder
        self._history: list[dict[str, str]] = []
        self._processes: list[asyncio.subprocess.Process] = []
        self._cleanup = contextlib.ExitStack()
        scope = current_scope.get()
        assert scope is not None
        self._variables = {**variables, **self._cleanup.enter_context(proxy.route(scope))}
        self._history_file = Path(self._cleanup.enter_context(TemporaryDirectory()), "history.json")

    async def send(self, prompt: str) -> str:
        self._history_file.write_text(json.dumps(self._history))
        environment = {**os.environ, **self._variables, "TAXIMETER_HISTORY_FILE": str(self._history_file)}
        # Files, not pipes, which a helper process that the command leaves running would hold open.
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(prompt.encode(errors="replace"))
            stdin.seek(0)
            streams: dict[str, Any] = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            process = await asyncio.create_subprocess_shell(
                self._line, cwd=self._folder, env=environment, start_new_session=True, **streams
            )
            self._processes.append(process)
            if code := await process.wait():
                raise self._error(code, _text_of(stderr))
            reply = _text_of(stdout)
        self._history += [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
        return reply

    async def close(self) -> None:
        for process in self._processes:
            await _kill_with_children(process)
        self._cleanup.close()

    def _error(self, code: int, stderr: str) -> Exception:
        if code in _CANNOT_RUN:
            return UsageError(f"cannot run `{self._line}` in {self._folder}: {stderr[-300:]}")
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        return TargetError(f"the command {ending}", stderr[-_STDERR_CHARACTERS:])


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode("utf-8-sig", errors="replace").strip()


async def _kill_with_children(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
    await process.wait()
