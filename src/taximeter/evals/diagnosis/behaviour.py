"""What a case's trials did, in the little that a diagnosis needs, and the diagnosis itself."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from taximeter.evals.checks.trial_trace import visible_calls
from taximeter.evals.diagnosis.divergence import first_difference
from taximeter.evals.diagnosis.noise import Patterns, masked_route
from taximeter.evals.diagnosis.routes import Route, route_of, typical_routes
from taximeter.evals.diagnosis.setups import Setup, ignored_changes, setup_changes, setups_of
from taximeter.records import Trial

_MOST_TRIALS_READ = 10
_MOST_PASSING_ROUTES = 3


@dataclass(frozen=True, slots=True)
class Behaviour:
    setups: tuple[Setup, ...] = ()
    passing: tuple[Route, ...] = ()
    failing: Route | None = None
    """The commonest route among the failing trials."""
    failing_trial: int | None = field(default=None, compare=False)
    """The number of the first trial that took it."""

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Behaviour":
        passed, failed = (
            [t for t in trials if t.verdict == verdict][:_MOST_TRIALS_READ] for verdict in ("pass", "fail")
        )
        passing, failing = ([visible_calls(trial.trace) for trial in some] for some in (passed, failed))
        routes = [route_of(calls) for calls in failing]
        commonest = next(iter(typical_routes(routes, 1)), None)
        return cls(
            setups_of([*passing, *failing]),
            typical_routes([route_of(calls) for calls in passing], _MOST_PASSING_ROUTES),
            commonest,
            None if commonest is None else failed[routes.index(commonest)].number,
        )


def diagnose(before: Behaviour, now: Behaviour, ignore: Patterns = ()) -> tuple[str, ...]:
    """`ignore` is what `replay_ignore` names: text that is known to vary, and so comes last."""
    changes = setup_changes(before.setups, now.setups, ignore)
    return *changes, *route_change(before, now, ignore), *ignored_changes(before.setups, now.setups, ignore)


def diagnose_flaky(trials: Sequence[Trial], ignore: Patterns = ()) -> tuple[str, ...]:
    """Compares a case's failing trials with its own passing ones."""
    passing, failing = ([trial for trial in trials if trial.verdict == verdict] for verdict in ("pass", "fail"))
    return diagnose(Behaviour.of(passing), Behaviour.of(failing), ignore) if passing and failing else ()


def route_change(before: Behaviour, now: Behaviour, ignore: Patterns = ()) -> tuple[str, ...]:
    passing = [masked_route(route, ignore) for route in before.passing or now.passing if route]
    if not passing or now.failing is None:
        return ()
    return (first_difference(passing, masked_route(now.failing, ignore), now.failing_trial),)
