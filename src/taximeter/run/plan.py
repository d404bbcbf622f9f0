"""Everything that can be checked about a run before it spends anything."""

import hashlib
import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from taximeter.agent.loop import Agent, models_of, outline_of
from taximeter.errors import UsageError
from taximeter.evals.cases import Case, all_checks
from taximeter.evals.checks import running
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.service import Service
from taximeter.evals.simulated_user import SimulatedUser
from taximeter.evals.suite import Suite
from taximeter.evals.suites.validate import load_hooks
from taximeter.models.choose import resolve_model
from taximeter.models.fixes import valid_names
from taximeter.models.local import LocalModel
from taximeter.models.protocol import Model
from taximeter.run.options import Options
from taximeter.targets.base import Target
from taximeter.targets.command import CommandTarget
from taximeter.targets.python import PythonTarget, name_of
from taximeter.wire.prices import Pricer
from taximeter.wording import listed

DEFAULT_CONCURRENCY = 8


@dataclass(frozen=True, slots=True)
class Plan:
    """What a run will do: its cases, the target that each one talks to, and the models that will be called."""

    suites: Sequence[Suite]
    cases: Sequence[Case]
    targets: Mapping[str, Target]
    fingerprints: Mapping[str, str]
    """The case's own, a dot, and its agent's: a resumed run keeps a trial only while both are unchanged."""
    models: Sequence[Model]
    concurrency: int

    @classmethod
    def of(cls, suites: Sequence[Suite], options: Options) -> "Plan":
        suites = with_distinct_names(suites)
        targets: dict[str, Target] = {}
        fingerprints: dict[str, str] = {}
        models: list[Model] = []
        for suite in suites:
            load_hooks(suite.cases)
            target, agent = target_of(suite, options)
            for case in suite.cases:
                _refuse_mismatch(case, target, "the service" if suite.service else name_of(agent), suite)
            targets.update((case.name, target) for case in suite.cases)
            version = _agent_fingerprint(agent, suite, options)
            fingerprints.update((case.name, f"{fingerprint(case)}.{version}") for case in suite.cases)
            models += models_of(agent) if isinstance(agent, Agent) else []
        if not (cases := [case for suite in suites for case in suite.cases]):
            raise UsageError("there are no cases to run")
        checks = all_checks(cases)
        # Trials that set up and tear down shared state would trip over each other.
        stateful = any(case.setup or case.teardown for case in cases)
        models += running.models_of(checks)
        users = (SimulatedUser(**case.user).model for case in cases if case.user)
        models += map(resolve_model, dict.fromkeys(users))
        # The embedded model answers one call at a time, and a wait in its queue would count against the timeout.
        queued = not options.replay and any(map(_is_embedded, [*models, options.model]))
        concurrency = options.concurrency or (1 if stateful or queued else DEFAULT_CONCURRENCY)
        return cls(suites, cases, targets, fingerprints, models, concurrency)

    def side_effects(self, case: Case) -> list[str]:
        """The tools with side effects that this case's trials really run. A trial that is only graded runs none."""
        target = self.targets.get(case.name)
        suites = (suite for suite in self.suites if suite.cases and self.targets.get(suite.cases[0].name) is target)
        tools = [tool for suite in suites for tool in suite.side_effects if target and tool not in case.stop_at]
        return [*tools, *valid_names(tools).values()]

    async def close_targets(self) -> None:
        for target in dict.fromkeys(self.targets.values()):
            await target.close()


def target_of(suite: Suite, options: Options) -> tuple[Target, object]:
    """The target, and the agent or command behind it."""
    has_state = bool(suite.fixture) or any(case.fixture for case in suite.cases)
    if suite.command is not None:
        return CommandTarget(suite.command, suite.folder, _model_name(options), options.parameters), suite.command
    if suite.service is not None:
        return _service_target(suite.service, suite, options, has_state), suite.service
    if suite.load_agent is None:
        raise UsageError(
            f"{suite.name}: there is no agent to test; add `agent: file.py:name`, `command: ...` or `service: ...`"
        )
    agent = suite.load_agent()
    if isinstance(agent, Agent):
        agent = agent.fresh(options.model)
        return PythonTarget(agent, None, options.parameters), agent
    return PythonTarget(agent, options.model, options.parameters, has_state=has_state), agent


def _is_embedded(model: str | Model | None) -> bool:
    """A name that goes to a factory is not resolved, since it may mean something else there."""
    return model.partition(":")[0] == LocalModel.prefix if isinstance(model, str) else isinstance(model, LocalModel)


def _model_name(options: Options) -> str | None:
    if not isinstance(options.model, str | None):
        raise UsageError("a command's model must be a name")
    return options.model


def _service_target(service: Service, suite: Suite, options: Options, has_state: bool) -> Target:
    from taximeter.targets.service import ServiceTarget  # aiohttp is slow to import.

    if service.url and (options.replay or options.budget_dollars is not None):
        flag = "--replay cannot answer" if options.replay else "--budget cannot count"
        raise UsageError(
            f"{suite.name}: {flag} the model calls of a service at a `url`; give the service a `start` command instead"
        )
    return ServiceTarget(service, suite.folder, _model_name(options), options.parameters, has_state=has_state)


def _refuse_mismatch(case: Case, target: Target, agent: str, suite: Suite) -> None:
    """Raise UsageError if the case asks for what its target cannot give."""
    checks = list(all_checks([case]))
    if not target.remembers and (case.user or len(case.turns) > 1):
        advice = "give it a `history` parameter, or make it a class"
        if suite.service:
            advice = "put {session} or {history} in `send`, or add a `session` request"
        raise UsageError(
            f"the case {case.name!r} has {'a simulated user' if case.user else 'turns'}, but {agent} cannot remember "
            f"{'earlier turns' if case.user else 'them'}: {advice}"
        )
    stateful = [running.check_name(check) for check in checks if running.needs_state(check)]
    if not case.fixture and (needy := [agent] if target.needs_state else stateful):
        raise UsageError(f"the case {case.name!r} has no `fixture`, but {needy[0]} takes `state`")
    if not target.traced:
        blind = [running.check_name(check) for check in checks if running.needs_trace(check)]
        if blind := blind + [key for key in ("tool_results", "stop_at") if getattr(case, key)]:
            raise UsageError(
                f"the case {case.name!r} has {listed(blind)}, which needs a trace, and a service at a `url` has none; "
                "give the service a `start` command instead, or check only its replies and state"
            )


def pricer_of(suites: Sequence[Suite], options: Options) -> Pricer:
    prices: dict[str, Mapping[str, object]] = {}
    for suite in suites:
        for model, rates in suite.prices.items():
            if prices.setdefault(model, rates) != rates and model not in options.prices:
                raise UsageError(f"the suites give different prices for {model!r}; run them apart")
    if not options.price_as and len({suite.price_as for suite in suites}) > 1:
        raise UsageError("the suites differ in price_as; run them apart, or pass --price-as")
    price_as = options.price_as or next((suite.price_as for suite in suites), None)
    return Pricer({**prices, **options.prices}, price_as)


def with_distinct_names(suites: Sequence[Suite]) -> Sequence[Suite]:
    """Where two suites have a case of the same name, each gets its suite's name in front."""
    counts = Counter(case.name for suite in suites for case in suite.cases)
    if len({suite.name for suite in suites}) < len(suites):
        raise UsageError("the same suite is given twice")
    return [
        replace(s, cases=[replace(c, name=f"{s.name}: {c.name}") if counts[c.name] > 1 else c for c in s.cases])
        for s in suites
    ]


def _agent_fingerprint(agent: object, suite: Suite, options: Options) -> str:
    """As much as can be told without running it: not the code that it calls."""
    if isinstance(agent, Agent):
        outline = outline_of(agent)
    else:
        try:
            outline = repr(suite.command or suite.service or inspect.getsource(agent))  # type: ignore[arg-type]
        except (OSError, TypeError):
            outline = name_of(agent)
    model = options.model if isinstance(options.model, str) else ""
    facts = (
        outline,
        model,
        options.price_as or suite.price_as,
        options.replay is None,
        *sorted(options.parameters.items()),
    )
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:8]
