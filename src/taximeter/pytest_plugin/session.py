"""What the cases of one pytest process share: the flags, the budget, the cassettes and the bill."""

import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from taximeter.agent.loop import Agent, models_of
from taximeter.errors import UsageError
from taximeter.evals.cases import Case
from taximeter.evals.suite import Suite
from taximeter.metering.budget import Budget
from taximeter.models.scripted import ScriptedModel
from taximeter.pytest_plugin import flags
from taximeter.pytest_plugin.refusals import Refusals, connection_of
from taximeter.pytest_plugin.storing import SessionRun
from taximeter.pytest_plugin.totals import SessionBill
from taximeter.records import CaseResult, Complaint, Run, Trial
from taximeter.report.text import one_line
from taximeter.report.verdicts import first_complaint
from taximeter.run.asserting import require_pass
from taximeter.run.evaluating import gate_for
from taximeter.run.lifecycle import cassettes_of, open_run
from taximeter.run.options import Keywords, Options, compiled
from taximeter.run.plan import pricer_of
from taximeter.run.rounds import run_cases
from taximeter.targets.python import name_of


class EvalSession:
    """Runs each case of a pytest session as a run of its own, under the session's flags, budget and cassettes."""

    def __init__(self, config: pytest.Config) -> None:
        self._flags = flags.given(config.option)
        for name in self._flags.keys() & {"record", "replay"}:
            self._flags[name] = config.invocation_params.dir / self._flags[name]  # a test may change directory
        store = self._flags.pop("store", "off")
        self.options = Options(**self._flags, store="off")
        gate_for([], self.options)  # refuses bad numbers before any test runs
        compiled(self.options.replay_ignore)
        self.pricer = pricer_of([], self.options)
        self.cassettes = cassettes_of(self.options)
        self.budget = _share_of(self.options, getattr(config, "workerinput", {}).get("workercount", 1))
        self.bill = SessionBill()
        self.suites_by_case: defaultdict[str, set[str]] = defaultdict(set)
        self._stored = None if store == "off" else SessionRun(store)
        self._refusals = Refusals()
        self._whole = config.get_verbosity(config.VERBOSITY_ASSERTIONS) >= 2
        self.begin_test("")

    def begin_test(self, test: str) -> None:
        self._test, self._asserted = test, Counter[str]()

    async def evaluate(self, agent: object, case: Case, keywords: Keywords) -> Run:
        """Tests may share a case, so its cassette and its stored result go by the test's id as well."""
        self._asserted[case.name] += 1
        name = f"{self._test}: {case.name}{f' ({count})' if (count := self._asserted[case.name]) > 1 else ''}"
        shares_a_folder = self.cassettes or not any(map(keywords.get, ("record", "replay", "baseline")))
        unique = replace(case, name=name) if shares_a_folder else case
        keywords.setdefault("name", name_of(agent))
        suite = Suite(name=keywords["name"], folder=Path.cwd(), cases=[unique], load_agent=lambda: agent)
        return _as_shown(await self.run(suite, keywords, stored_as=name), case.name)

    async def evaluate_in(self, suite: Suite, case: Case) -> Run:
        """The case is named as `taximeter eval` would name it, so that the two share cassettes."""
        name = f"{suite.name}: {case.name}" if len(self.suites_by_case[case.name]) > 1 else case.name
        run = await self.run(replace(suite, cases=[replace(case, name=name)]), {"store": "off"}, stored_as=name)
        return _as_shown(run, case.name)

    async def run(self, suite: Suite, keywords: Keywords, *, stored_as: str) -> Run:
        """`suite` has one case."""
        try:
            options = self._options_with(keywords, suite)
            with open_run("eval", options, limits=options.limits(budget=self.budget)) as opened:
                plan = opened.plan([suite])
                connection = connection_of(plan, options.model)
                if not options.replay and (stop := self._refusals.stop_for(connection)):
                    opened.limits.halt(stop)
                try:
                    run = await run_cases(opened, plan, gate_for(plan.cases, options, opened.ignore, partial=True))
                finally:  # An interrupted case is paid for too.
                    if opened.started:
                        self._keep(_as_shown(opened.record, stored_as), plan.fingerprints[plan.cases[0].name])
        except UsageError as error:
            raise UsageError(flags.respelt(str(error))) from None
        if stop := self._refusals.learn(connection, run):
            self.bill.note(f"not tried again: {stop.message}")
        return run

    def conclude(self, run: Run) -> CaseResult:
        __tracebackhide__ = True
        case = require_pass(run, whole=self._whole, hint="`pytest -vv` shows it all")
        if case.verdict == "fail":
            pytest.xfail(f"known failing: {one_line(first_complaint(case) or case.explanation)}")
        if case.known_failing:
            warnings.warn(f"{case.name!r} is marked known_failing, but passed", stacklevel=4)
        return case

    def finish(self) -> bool:
        """Returns whether the session may still be green."""
        doubts = [self.budget.doubt()] if self.budget else []
        if self.cassettes:
            self.cassettes.close()
            doubts.append(self.cassettes.problem)
        for note in filter(None, [*doubts, *(self.budget.remarks() if self.budget else ())]):
            self.bill.note(flags.respelt(note))
        if self._stored and (run_id := self._stored.save()):
            self.bill.note(f"stored as a run: taximeter view {run_id}")
        return not any(doubts)

    def _options_with(self, keywords: Keywords, suite: Suite) -> Options:
        """A test's own options win, except over the flags that keep a session from spending."""
        merged: dict[str, Any] = self._flags | {name: value for name, value in keywords.items() if value is not None}
        if self.options.model and _is_scripted(suite):
            merged["model"] = keywords.get("model")
        if self.cassettes:
            merged |= {name: getattr(self.options, name) for name in ("record", "rerecord", "replay")}
        own = keywords.get("replay_ignore") or ()
        merged["replay_ignore"] = [*self.options.replay_ignore, *([own] if isinstance(own, str) else own)]
        return Options(**merged)

    def _keep(self, run: Run, fingerprint: str) -> None:
        self.bill.add(run.calls())
        if self._stored:
            self._stored.add(run, fingerprint)


def _is_scripted(suite: Suite) -> bool:
    """Such a unit test would prove nothing on a real model, and would cost money."""
    agent = suite.load_agent() if suite.load_agent else None
    return isinstance(agent, Agent) and isinstance(models_of(agent)[0], ScriptedModel)


def _share_of(options: Options, processes: int) -> Budget | None:
    return None if (dollars := options.budget_dollars) is None else Budget(dollars / processes)


def _as_shown(run: Run, name: str) -> Run:
    """With its one case under `name`, and advice that names pytest's flags."""
    (case,) = run.cases
    trials = tuple(replace(trial, case=name, complaints=_respelt(trial)) for trial in case.trials)
    stop = run.stop and replace(run.stop, message=flags.respelt(run.stop.message))
    return replace(run, cases=(replace(case, name=name, trials=trials),), stop=stop)


def _respelt(trial: Trial) -> tuple[Complaint, ...]:
    if trial.verdict != "error":
        return trial.complaints
    return tuple(text.reworded(flags.respelt(text)) for text in trial.complaints)
