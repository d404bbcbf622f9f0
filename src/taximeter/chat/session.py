"""A metered conversation with any agent."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from taximeter.agent.loop import Agent, models_of
from taximeter.chat.saving import SavedCase, save_case
from taximeter.concurrency import one_thread, run_blocking
from taximeter.errors import AgentError, UsageError, warn
from taximeter.evals.checks.base import as_json
from taximeter.evals.checks.running import NO_STATE
from taximeter.evals.fixtures import TrialState
from taximeter.evals.suite import Suite
from taximeter.evals.suites.imports import import_object, split_reference
from taximeter.evals.suites.load import load_suite
from taximeter.evals.suites.proposals import AnsweredTurn, propose_case
from taximeter.evals.suites.saving import agent_named_in
from taximeter.evals.tool_rules import StopAt
from taximeter.records import Call, TurnLog
from taximeter.redaction import redact
from taximeter.run.keys import load_env_file
from taximeter.run.lifecycle import OpenRun
from taximeter.run.plan import target_of
from taximeter.targets.base import Session
from taximeter.targets.python import name_of, stream_to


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
        self._suite, self._agent_name, self._options = suite, suite.name, options
        self._clean_ups, self._stopped_at = ExitStack(), list[Call]()
        self._session: Session | None = None
        self._answered: dict[int, TurnLog] = {}
        self._target, agent = target_of(suite, options)
        for model in models_of(agent) if isinstance(agent, Agent) else ():
            model.check()
            run_blocking(model.prepare())
        if self._target.needs_state and not suite.fixture:
            raise UsageError(f"{name_of(agent)} takes `state`, so a chat needs a `fixture` at the top of the suite")
        if not self._target.remembers:
            warn(f"{name_of(agent)} has no `history` parameter, so it starts afresh on every turn")

    @contextmanager
    def opened(self, on_text: Callable[[str], None]) -> Iterator[None]:
        """However the block is left, the session is stored and reported."""
        self._on_text = on_text
        with (
            self._run.only_trial() as (self._meter, self._turns),
            one_thread() if self._suite.fixture else nullcontext(),
        ):
            if self._suite.stop_at:
                self._meter.intercept(StopAt(self._suite.stop_at, self._stopped_at.append))
            try:
                self._started()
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
        except Exception:
            if not self._meter.agent_stopped:
                raise
            asked = ", ".join(f"{each.name}({as_json(each.arguments)})" for each in self._stopped_at[-1].tool_calls)
            raise AgentError(f"stop_at kept this from the agent: {asked}") from None
        finally:
            self._turns.append(TurnLog(redact(prompt), reply and redact(reply)))
            self._meter.start_turn(len(self._turns) + 1)

    def start_afresh(self) -> None:
        """The next prompt begins a new conversation, with a new state. The bill carries on."""
        self._session, self._answered = None, {}
        self._clean_ups.close()

    def save(self, name: str) -> SavedCase:
        """Append the answered turns to the suite, as a case."""
        calls = self.calls()
        turns = [
            AnsweredTurn(turn.prompt, turn.reply or "", [c for c in calls if c.turn == number and not c.rejected])
            for number, turn in self._answered.items()
        ]
        if not turns:
            raise UsageError("there is nothing to save yet: no turn of this conversation has been answered")
        remarks = []
        if len(turns) > 1 and not self._target.remembers:
            turns = turns[-1:]
            remarks.append("the case has only the last turn, because this agent remembers no earlier one")
        if self._options.model:
            remarks.append(f"a suite names no model: run it with --model {self._options.model}")
        # Prices from flags would not be there when the suite runs.
        case = propose_case(name, turns, with_cost=not (self._options.prices or self._options.price_as))
        # An agent may have changed the working directory.
        path = self._save_to if Path.cwd() == self._home else self._home / self._save_to
        agent = None if is_suite_file(self._agent_name) else _seen_from(path.parent, self._agent_name, self._home)
        saving = save_case(case, turns, path, agent, remarks)
        return replace(saving, remarks=[*saving.remarks, *_other_agent(path, agent)]) if saving.file else saving

    def calls(self) -> list[Call]:
        return self._meter.calls()

    @property
    def stopped(self) -> bool:
        """The budget allows no further call."""
        return self._meter.limits.stop is not None

    def _new_state(self) -> object:
        if not self._suite.fixture:
            return NO_STATE
        state = TrialState(self._suite.fixture)
        self._clean_ups.callback(lambda: run_blocking(state.clean_up()))
        return run_blocking(state.make())

    def _started(self) -> Session:
        if self._session is None:
            try:
                session = self._session = run_blocking(self._target.open(self._new_state()))
                self._clean_ups.callback(lambda: run_blocking(session.close()))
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


def _other_agent(path: Path, agent: str | None) -> list[str]:
    named, folder = agent_named_in(path), path.parent.absolute()
    if agent and (named is None or _seen_from(folder, named, folder.resolve()) != agent):
        return [f"{path} tests {named or 'no agent in Python'}, and this chat is with {agent}"]
    return []
