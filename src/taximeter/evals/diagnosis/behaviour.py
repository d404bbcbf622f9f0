"""What a case's trials did, in the little that a diagnosis needs, and the diagnosis itself."""

from collections.abc import Sequence
from dataclasses import dataclass

from taximeter.evals.checks.base import visible_calls
from taximeter.evals.diagnosis.divergence import first_difference
from taximeter.evals.diagnosis.routes import Route, route_of, typical_routes
from taximeter.evals.diagnosis.setups import Setup, setup_changes, setups_of
from taximeter.records import Call, Trial

_MOST_TRIALS_READ = 10
_MOST_PASSING_ROUTES = 3


@dataclass(frozen=True, slots=True)
class Behaviour:
    setups: tuple[Setup, ...] = ()
    passing: tuple[Route, ...] = ()
    failing: Route | None = None
    """The commonest route among the failing trials."""

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> "Behaviour":
        passing, failing = _traces(trials, "pass"), _traces(trials, "fail")
        return cls(
            setups_of([*passing, *failing]),
            typical_routes([route_of(calls) for calls in passing], _MOST_PASSING_ROUTES),
            next(iter(typical_routes([route_of(calls) for calls in failing], 1)), None),
        )


def diagnose(before: Behaviour, now: Behaviour) -> tuple[str, ...]:
    return (*setup_changes(before.setups, now.setups), *route_change(before, now))


def diagnose_flaky(trials: Sequence[Trial]) -> tuple[str, ...]:
    """Compares a case's failing trials with its own passing ones."""
    passing, failing = ([trial for trial in trials if trial.verdict == verdict] for verdict in ("pass", "fail"))
    return diagnose(Behaviour.of(passing), Behaviour.of(failing)) if passing and failing else ()


def route_change(before: Behaviour, now: Behaviour) -> tuple[str, ...]:
    passing = [route for route in before.passing or now.passing if route]
    return (first_difference(passing, now.failing),) if passing and now.failing is not None else ()


def _traces(trials: Sequence[Trial], verdict: str) -> list[list[Call]]:
    return [visible_calls(trial.trace) for trial in [t for t in trials if t.verdict == verdict][:_MOST_TRIALS_READ]]
