"""Remembers a bad key or a dead provider, so that the next 500 tests do not try it again."""

import os
from collections import Counter
from collections.abc import Hashable

from taximeter.agent.loop import Agent
from taximeter.records import Run, Stop
from taximeter.run.plan import Plan
from taximeter.targets.python import name_of

# One case's request may be the only one that the provider chokes on.
_CASES_THAT_PROVE_AN_OUTAGE = 2
_CONNECTION_VARIABLES = ("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_TOKEN_BEDROCK", "_BEDROCK_RUNTIME", "OLLAMA_HOST")


def connection_of(plan: Plan, model: object) -> Hashable:
    """What a refusal holds for. A test of another model or agent, or one that sets its own key, is still run."""
    (suite,) = plan.suites
    agent = suite.load_agent() if suite.load_agent else None
    own_code = None if isinstance(agent, Agent) else (getattr(agent, "__module__", ""), name_of(agent), repr(model))
    models = frozenset((type(each), getattr(each, "name", None)) for each in plan.models)
    keys = frozenset((name, value) for name, value in os.environ.items() if name.endswith(_CONNECTION_VARIABLES))
    program = suite.command or suite.service
    return own_code, program and (suite.folder, repr(program)), models, keys


class Refusals:
    def __init__(self) -> None:
        self._stops: dict[Hashable, Stop] = {}
        self._unanswered: Counter[Hashable] = Counter()

    def stop_for(self, connection: Hashable) -> Stop | None:
        return self._stops.get(connection)

    def learn(self, connection: Hashable, run: Run) -> Stop | None:
        """Note how this run's calls went. Returns the reason to stop using the connection, if the run shows one."""
        calls = list(run.calls())
        failed = [call for call in calls if call.error and not call.replayed]
        if run.stop and run.stop.cause in ("usage", "provider") and any(call.rejected for call in failed):
            return self._stops.setdefault(connection, run.stop)
        if len(failed) < len(calls):
            self._unanswered[connection] = 0
        elif failed and run.cases[0].verdict == "error" and not run.stop:
            self._unanswered[connection] += 1
        if failed and self._unanswered[connection] >= _CASES_THAT_PROVE_AN_OUTAGE:
            stop = Stop("provider", f"the provider is not answering: {failed[-1].error}")
            return self._stops.setdefault(connection, stop)
        return None
