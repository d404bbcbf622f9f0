"""What the sabotaged trials show."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

from taximeter.audit.advice import Advice, advise
from taximeter.audit.planning import Experiment, Witness, first_complaint
from taximeter.audit.sabotage import Sabotage, tamperable_calls
from taximeter.records import Stop, Trial

AuditOutcome = Literal["noticed", "unnoticed", "undecided"]

_BAD_REQUEST = (400, 422)


@dataclass(frozen=True, slots=True)
class Probe:
    """One case under one sabotage."""

    witness: Witness
    trial: Trial
    outcome: AuditOutcome | Literal["not_applied"]
    reason: str

    @classmethod
    def of(cls, witness: Witness, trial: Trial, changed: Collection[str]) -> "Probe":
        """`changed` are the ids of the calls whose request was sabotaged."""
        sabotaged = [call for call in trial.trace if call.id in changed]
        # A refusal is no sign of what the checks would say to an agent that really was broken.
        if refused := next((call for call in sabotaged if call.status in _BAD_REQUEST), None):
            return cls(witness, trial, "undecided", f"the provider refused the sabotaged request: {refused.error}")
        if trial.verdict == "error":
            return cls(witness, trial, "undecided", first_complaint(trial))
        if all(call.rejected for call in sabotaged):
            return cls(witness, trial, "not_applied", "the trial never came to what was to be sabotaged")
        if trial.verdict == "fail" and _went_wrong_before(trial, witness.trial, changed):
            reason = f"it went wrong before the sabotage reached the model: {first_complaint(trial)}"
            return cls(witness, trial, "undecided", reason)
        if trial.verdict == "fail":
            return cls(witness, trial, "noticed", first_complaint(trial))
        return cls(witness, trial, "unnoticed", "the case still passed")


@dataclass(frozen=True, slots=True)
class SabotageResult:
    sabotage: Sabotage
    outcome: AuditOutcome
    reason: str
    probes: tuple[Probe, ...]
    crashed: bool = False
    """It was noticed only because the agent broke down."""
    advice: Advice | None = None


def _went_wrong_before(trial: Trial, clean: Trial, changed: Collection[str]) -> bool:
    """Whether the trial left its clean twin's route while still untouched, in a way that could explain the failure."""
    before = list(takewhile(lambda call: call.id not in changed, tamperable_calls(trial.trace)))
    steps = [(call.id, tool) for call in before for tool in call.tool_calls]
    usual = [tool for call in tamperable_calls(clean.trace) for tool in call.tool_calls]
    # Parallel subagents take their steps in any order.
    if Counter(tool.name for _, tool in steps) - Counter(tool.name for tool in usual):
        return True
    known = [(tool.name, tool.arguments) for tool in usual]
    unusual = {call_id for call_id, tool in steps if (tool.name, tool.arguments) not in known}
    return all(complaint.call_id in unusual for complaint in trial.complaints)


def conclude(experiment: Experiment, probes: Sequence[Probe], stop: Stop | None) -> SabotageResult:
    """A sabotage is unnoticed only when every case that it touches had its chance."""
    sabotage, tried = experiment.sabotage, tuple(probes)
    if probe := next((probe for probe in probes if probe.outcome == "noticed"), None):
        crashed = any(complaint.crash for complaint in probe.trial.complaints[:1])
        how = "failed by a crash, not by a check" if crashed else "failed"
        return SabotageResult(sabotage, "noticed", f"{probe.witness.case.name!r} {how}: {probe.reason}", tried, crashed)
    if probe := next((probe for probe in probes if probe.outcome == "undecided"), None):
        return SabotageResult(
            sabotage, "undecided", f"{probe.witness.case.name!r} got no verdict: {probe.reason}", tried
        )
    if len(probes) < len(experiment.witnesses):
        progress = f"{len(probes)} of {len(experiment.witnesses)} cases tried"
        return SabotageResult(sabotage, "undecided", f"{progress}: {stop.message}" if stop else progress, tried)
    if not (passed := [probe for probe in probes if probe.outcome == "unnoticed"]):
        return SabotageResult(
            sabotage, "undecided", "it never applied: no trial came to what was to be sabotaged", tried
        )
    who = repr(passed[0].witness.case.name) if len(passed) == 1 else f"{len(passed)} cases"
    advice = advise(sabotage, [(probe.witness.trial, probe.trial) for probe in passed])
    return SabotageResult(sabotage, "unnoticed", f"{who} still passed", tried, advice=advice)
