"""A whole run: its cases, their verdicts and the bill."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from math import comb, sqrt
from operator import attrgetter, countOf
from statistics import fmean
from typing import Literal

from taximeter.records.call import Call, billed_to
from taximeter.records.cost import Cost, total_of
from taximeter.records.trace import Trace, cost_by
from taximeter.records.trial import Trial, Verdict

RunKind = Literal["eval", "baseline", "audit", "grade", "chat", "trace", "import"]
StopCause = Literal["interrupted", "budget", "provider", "usage"]

_MOST_K = 10
_verdict = attrgetter("verdict")


def wilson_interval(hits: int, count: int) -> tuple[float, float] | None:
    """Wilson's 95% interval of a share, or None when nothing was counted."""
    if not count:
        return None
    rate, z = hits / count, 1.959964
    centre = (rate + z * z / (2 * count)) / (1 + z * z / count)
    reach = z * sqrt(rate * (1 - rate) / count + (z / (2 * count)) ** 2) / (1 + z * z / count)
    return (0.0 if rate == 0 else centre - reach), (1.0 if rate == 1 else centre + reach)


def new_run_id() -> str:
    return os.urandom(4).hex()


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a run ended early. `usage` covers a bad key, an unknown model and an unpriced model under a cap."""

    cause: StopCause
    message: str


@dataclass(frozen=True, slots=True)
class Before:
    """How a case did in the baseline."""

    passed: int
    trials: int
    cost_per_trial: Decimal | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseResult:
    """A case's trials and what the gate made of them. A case that never ran is an `error` with no trials."""

    name: str
    verdict: Verdict
    trials: tuple[Trial, ...] = ()
    tags: tuple[str, ...] = ()
    known_failing: bool = False
    """Its `fail` is reported but does not turn the run red."""
    measured: bool = False
    """It was held to a pass rate of zero, so its `pass` says nothing about its trials."""
    explanation: str = ""
    """The gate's sentence, such as "passed 10/10 before, 1/8 now: not luck"."""
    diagnosis: tuple[str, ...] = ()
    """What changed since a passing trace. An entry may span lines, as a diff does."""
    before: Before | None = None

    @property
    def passes(self) -> int:
        return countOf(map(_verdict, self.trials), "pass")

    @property
    def failures(self) -> int:
        return countOf(map(_verdict, self.trials), "fail")

    @property
    def errors(self) -> int:
        return countOf(map(_verdict, self.trials), "error")

    @property
    def flaky(self) -> bool:
        return self.passes > 0 and self.failures > 0

    @property
    def pass_rate(self) -> float | None:
        """Over the trials that got a verdict: an error is neither a pass nor a failure."""
        decided = self.passes + self.failures
        return self.passes / decided if decided else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval of the pass rate."""
        return wilson_interval(self.passes, self.passes + self.failures)

    @property
    def cost(self) -> Cost:
        return total_of(trial.cost for trial in self.trials)


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditFinding:
    """What an audit found out about one sabotage."""

    sabotage: str
    outcome: Literal["noticed", "unnoticed", "undecided"]
    crashed: bool = False
    """It was noticed only because the agent broke down."""
    advice: tuple[str, ...] = ()
    """A sentence and the check to paste, or nothing."""
    cases: tuple[tuple[str, str], ...] = ()
    """The cases of the run that hold its sabotaged trials: each one's name, and its outcome or `not_applied`."""

    @property
    def note(self) -> str:
        """The finding as one text, as the `notes` of a JSON report and of an older stored audit have it."""
        return "\n".join([f"{self.outcome}: {self.sabotage}", *self.advice])


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    """An eval, or a chat or `trace` session, which has one case with one trial."""

    id: str = field(default_factory=new_run_id)
    kind: RunKind = "eval"
    suite: str = ""
    """The suite's path as given, the agent of a chat, or the command of a `trace` session."""
    verdict: Verdict = "error"
    cases: tuple[CaseResult, ...] = ()
    other_calls: Trace = field(default_factory=Trace)
    """Billed to the run but part of no trial: calls with no owner, and those of attempts that were given up."""
    notes: tuple[str, ...] = ()
    """Sentences about the run as a whole, such as a drop across the suite or cases that left the baseline."""
    stop: Stop | None = None
    findings: tuple[AuditFinding, ...] = ()
    """An audit's, worst first."""
    variant: str | None = None
    """What `compare` varied for this run, such as its model."""
    group: str | None = None
    """An id that the runs of one comparison share."""
    started_at: float = field(default_factory=time.time)
    seconds: float = 0.0

    def __bool__(self) -> bool:
        raise TypeError('a Run is neither true nor false: test run.verdict == "pass"')  # or `assert run` would be green

    @property
    def trials(self) -> list[Trial]:
        return [trial for case in self.cases for trial in case.trials]

    @property
    def measured(self) -> bool:
        """Trials failed, and no pass rate was asked of them. Such a run is a measurement, and is not shown as green."""
        return any(case.measured and case.failures for case in self.cases)

    @property
    def other_notes(self) -> list[str]:
        """The notes that do not repeat a finding."""
        repeated = {finding.note for finding in self.findings}
        return [note for note in self.notes if note not in repeated]

    @property
    def all_notes(self) -> list[str]:
        """The notes, and ahead of them each finding that they do not repeat."""
        return [*(finding.note for finding in self.findings if finding.note not in self.notes), *self.notes]

    def audit_outcomes(self) -> dict[str, str]:
        """The outcome of each sabotaged trial of an audit, by the name of its case."""
        return {name: outcome for finding in self.findings for name, outcome in finding.cases}

    def calls(self) -> Iterator[Call]:
        for trial in self.trials:
            yield from trial.trace
        yield from self.other_calls

    @property
    def cost(self) -> Cost:
        return total_of(trial.cost for trial in self.trials) + self.other_calls.cost

    def cost_by_agent(self) -> dict[str, Cost]:
        return cost_by(self.calls(), billed_to)

    def cost_by_model(self) -> dict[str, Cost]:
        return cost_by(self.calls(), lambda call: call.model)

    @property
    def pass_k(self) -> dict[int, float]:
        """pass^k: the chance that k trials of a case all pass, averaged over the cases."""
        tallies = self._tallies()
        return {k: fmean(comb(s, k) / comb(s + f, k) for s, f in tallies) for k in _usable_k(tallies)}

    @property
    def pass_at_k(self) -> dict[int, float]:
        """pass@k: the chance that at least one of k trials passes, averaged over the cases."""
        tallies = self._tallies()
        return {k: fmean(1 - comb(f, k) / comb(s + f, k) for s, f in tallies) for k in _usable_k(tallies)}

    @property
    def exit_code(self) -> int:
        cause = self.stop.cause if self.stop else None
        if cause == "interrupted":
            return 130
        if cause == "usage":
            return 2
        if self.kind == "import":
            return 0  # nothing was judged, so its verdict is `error`, which stands for none
        return {"pass": 0, "fail": 1, "error": 3}[self.verdict]

    def _tallies(self) -> list[tuple[int, int]]:
        return [(case.passes, case.failures) for case in self.cases if case.pass_rate is not None]


def _usable_k(tallies: list[tuple[int, int]]) -> range:
    """Every k that each case has enough trials for, so that all figures average the same cases."""
    return range(1, min((min(s + f, _MOST_K) for s, f in tallies), default=0) + 1)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunSummary:
    """A stored run in one row."""

    id: str
    kind: RunKind
    suite: str
    verdict: Verdict | None
    """None while it runs, and after it was killed."""
    started_at: float
    cases: int
    cases_passed: int
    passes: int
    failures: int
    cost: Cost
    variant: str | None = None
    group: str | None = None
    models: tuple[str, ...] = ()
    """The models that the agent talked to, in the order of their first use."""
    measured: bool = False
    """As `Run.measured`."""
