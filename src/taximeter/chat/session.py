"""A metered conversation with any agent."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from taximeter.agent.loop import Agent, models_of
from taximeter.concurrency import run_blocking
from taximeter.errors import NoVerdictError, UsageError
from taximeter.evals.checks.base import SyncCheck
from taximeter.evals.suite import Suite
from taximeter.evals.suites.imports import import_object, split_reference
from taximeter.evals.suites.load import load_suite
from taximeter.evals.suites.proposals import AnsweredTurn, propose_case
from taximeter.evals.suites.saving import NameTakenError, agent_named_in, append_case
from taximeter.evals.suites.yaml_writer import block_lines
from taximeter.records import Call, Trace, TurnLog
from taximeter.redaction import holds_secret, redact
from taximeter.run.keys import load_env_file
from taximeter.run.lifecycle import OpenRun
from taximeter.run.options import warn
from taximeter.run.plan import target_of
from taximeter.targets.base import Session
from taximeter.targets.python import name_of, stream_to


@dataclass(frozen=True, slots=True)
class Saving:
    """What came of `/save`."""

    yaml: Sequence[str]
    file: Path | None = None
    problem: str | None = None
    """Why no file changed."""
    remarks: Sequence[str] = ()


def is_suite_file(agent: str) -> bool:
    return agent.lower().endswith((".yaml", ".yml", ".json", ".py"))


def suite_for(agent: str) -> Suite:
    """A suite file, or a suite with no cases around `file.py:name` or `package.module:name`."""
    if not is_suite_file(agent):
        return Suite(name=agent, folder=Path.cwd(), cases=(), load_agent=partial(import_object, agent, Path.cwd()))
    load_env_file(Path(agent).parent)
    return load_suite(agent, may_be_empty=True)


class Chat:
    """A person's conversation with an agent. It is stored as a run of one trial, whatever `/new` starts afresh."""

    def __init__(self, run: OpenRun, suite: Suite, save_to: Path) -> None:
        options = run.options
        run.use_settings([suite])
        self._run, self._home, self._save_to = run, options.home, save_to
        self._agent_name, self._options = suite.name, options
        self._session: Session | None = None
        self._answered: dict[int, TurnLog] = {}
        self._target, agent = target_of(suite, options)
        for model in models_of(agent) if isinstance(agent, Agent) else ():
            model.check()
            run_blocking(model.prepare())
        if not self._target.remembers:
            warn(f"{name_of(agent)} has no `history` parameter, so it starts afresh on every turn")

    @contextmanager
    def opened(self, on_text: Callable[[str], None]) -> Iterator[None]:
        """However the block is left, the session is stored and reported."""
        self._on_text = on_text
        with self._run.only_trial() as (self._meter, self._turns):
            self._started()
            try:
                yield
            finally:
                self.start_afresh()
                run_blocking(self._target.close())

    def send(self, prompt: str) -> str:
        reply = None
        try:
            reply = run_blocking(self._started().send(prompt))
            self._answered[self._meter.turn] = TurnLog(prompt, reply)
            return reply
        finally:
            self._turns.append(TurnLog(redact(prompt), reply and redact(reply)))
            self._meter.start_turn(len(self._turns) + 1)

    def start_afresh(self) -> None:
        """The next prompt begins a new conversation. The bill carries on."""
        session, self._session, self._answered = self._session, None, {}
        if session:
            run_blocking(session.close())

    def save(self, name: str) -> Saving:
        """Append the answered turns to the suite, as a case."""
        calls = self.calls()
        exchanges = [
            AnsweredTurn(turn.prompt, turn.reply or "", [c for c in calls if c.turn == number and not c.rejected])
            for number, turn in self._answered.items()
        ]
        if not exchanges:
            raise UsageError("there is nothing to save yet: no turn of this conversation has been answered")
        remarks = []
        if len(exchanges) > 1 and not self._target.remembers:
            exchanges = exchanges[-1:]
            remarks.append("the case has only the last turn, because this agent remembers no earlier one")
        if any(holds_secret(exchange.prompt) for exchange in exchanges):
            remarks.append("a key in a prompt was redacted")
        if self._options.model:
            remarks.append(f"a suite names no model: run it with --model {self._options.model}")
        # Prices from flags would not be there when the suite runs.
        case = propose_case(name, exchanges, with_cost=not (self._options.prices or self._options.price_as))
        # An agent may have changed the working directory.
        path = self._save_to if Path.cwd() == self._home else self._home / self._save_to
        agent = None if is_suite_file(self._agent_name) else _seen_from(path.parent, self._agent_name, self._home)
        try:
            file, suite = append_case(path, case, agent)
        except NameTakenError:
            raise
        except UsageError as error:
            return Saving(block_lines(case), problem=str(error), remarks=remarks)
        remarks += _other_agent(path, suite, agent)
        remarks += _shared_complaints(suite, exchanges)
        return Saving(block_lines(case), file, remarks=remarks)

    def calls(self) -> list[Call]:
        return self._meter.calls()

    @property
    def stopped(self) -> bool:
        """The budget allows no further call."""
        return self._meter.limits.stop is not None

    def _started(self) -> Session:
        if self._session is None:
            try:
                self._session = run_blocking(self._target.open())
            except UsageError:
                raise
            except Exception as error:
                raise UsageError(f"cannot start the agent: {type(error).__name__}: {error}") from None
            stream_to(self._session, self._on_text)
        return self._session


def _seen_from(folder: Path, agent: str, home: Path) -> str:
    """The agent that was named in `home`, as a suite in `folder` must name it."""
    source, name = split_reference(agent, home)
    if isinstance(source, str):
        module = home.joinpath(*source.split("."))
        own = next((file for file in (module.with_suffix(".py"), module / "__init__.py") if file.is_file()), None)
        if own is None or folder.resolve() == home.resolve():
            return f"{source}:{name}"
        source = own
    return f"{Path(os.path.relpath(source, folder.resolve())).as_posix()}:{name}"


def _other_agent(path: Path, suite: Suite, agent: str | None) -> Iterator[str]:
    named = agent_named_in(path)
    if agent and (named is None or _seen_from(suite.folder, named, suite.folder.resolve()) != agent):
        yield f"{path} tests {named or ('a command' if suite.command else 'no agent')}, and this chat is with {agent}"


def _shared_complaints(suite: Suite, exchanges: Sequence[AnsweredTurn]) -> Iterator[str]:
    """Of the checks that cost nothing and run none of the user's code."""
    trace = Trace(call for exchange in exchanges for call in exchange.calls)
    for check in suite.shared_checks:
        with suppress(NoVerdictError):
            if isinstance(check, SyncCheck) and (complaint := check(trace, exchanges[-1].reply)):
                yield f"a check that all cases share fails on this conversation: {complaint}"
