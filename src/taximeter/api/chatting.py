"""A metered conversation with any agent."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from taximeter.agent.loop import Agent, models_of
from taximeter.api.options import Options, warn
from taximeter.api.plan import pricer_of, subject_of
from taximeter.api.sessions import MeteredSession
from taximeter.api.suite_files import load_suites
from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError
from taximeter.evals.subjects import name_of, stream_to
from taximeter.evals.suite import Suite
from taximeter.evals.suites.imports import import_object
from taximeter.metering.scope import catching_strays, entered
from taximeter.records import Call, Sink


def suite_for(agent: str) -> Suite:
    """A suite file, or a suite with no cases around `file.py:name` or `package.module:name`."""
    if agent.lower().endswith((".yaml", ".yml", ".json", ".py")):
        return load_suites([Path(agent)])[0]
    return Suite(name=agent, folder=Path.cwd(), cases=(), load_agent=partial(import_object, agent, Path.cwd()))


class Chat:
    def __init__(self, suite: Suite, options: Options, sinks: Sequence[Sink]) -> None:
        self._subject, agent = subject_of(suite, options)
        for model in models_of(agent) if isinstance(agent, Agent) else ():
            model.check()
            run_blocking(model.prepare())
        if not self._subject.remembers:
            warn(f"{name_of(agent)} has no `history` parameter, so it starts afresh on every turn")
        self._metered = MeteredSession("chat", options, pricer_of([suite], options), sinks)

    @contextmanager
    def opened(self, on_text: Callable[[str], None]) -> Iterator[None]:
        """However the block is left, the session is stored and reported."""
        scope = self._metered.scope
        with self._metered, catching_strays(scope), entered(scope):
            try:
                self._session = run_blocking(self._subject.open())
            except UsageError:
                raise
            except Exception as error:
                raise UsageError(f"cannot start the agent: {type(error).__name__}: {error}") from None
            stream_to(self._session, on_text)
            try:
                yield
            finally:
                run_blocking(self._session.close())
                run_blocking(self._subject.close())

    def send(self, prompt: str) -> str:
        reply = None
        try:
            reply = run_blocking(self._session.send(prompt))
            return reply
        finally:
            self._metered.log_turn(prompt, reply)

    def calls(self) -> list[Call]:
        return self._metered.ledger.calls()

    @property
    def stopped(self) -> bool:
        """The budget allows no further call."""
        return self._metered.ledger.policy.stop is not None

    @property
    def exit_code(self) -> int:
        return self._metered.run.exit_code
