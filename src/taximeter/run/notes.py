"""What a run has to say beyond its cases' verdicts. A doubt keeps it from being green; a remark does not."""

from collections import Counter
from collections.abc import Sequence

from taximeter.evals.cases import Case, all_checks
from taximeter.evals.checks.context import NotInContext
from taximeter.evals.checks.evidence import may_have_acted
from taximeter.evals.checks.limits import MaxCalls, MaxCost, MaxTokens, MinCacheShare
from taximeter.evals.checks.logic import leaves
from taximeter.evals.checks.running import check_name, needs_trace
from taximeter.evals.gate.verdicts import first_few, some_names
from taximeter.records import Call, Run, Trace, Trial
from taximeter.run.reruns import RerunNote
from taximeter.wording import counted

_ABOUT_EVERY_CALL = MaxCalls | MaxCost | MaxTokens | MinCacheShare | NotInContext


def may_be_green(run: Run) -> bool:
    """A variant's failures are measurements, so its comparison can be green with them."""
    return run.verdict == "pass" or run.group is not None


def unchecked_calls(
    run: Run, cases: Sequence[Case], unowned: Sequence[Call], *, limits_cost: bool
) -> tuple[list[str], list[str]]:
    """The doubt or the remark on calls that no check saw. They matter if they used tools, or might pass a limit."""
    if not (calls := Trace(call for call in unowned if not call.rejected)):
        return [], []
    has_limits = limits_cost or any(isinstance(check, _ABOUT_EVERY_CALL) for check in leaves(all_checks(cases)))
    matter = may_be_green(run) and (has_limits or may_have_acted(calls))
    note = (
        f"no check saw {counted(len(calls), 'call')} made in a thread that belongs to no trial"
        f"{', so there is no verdict' if matter else ''}; start that thread in the agent, or use a ThreadPoolExecutor"
    )
    return ([note], []) if matter else ([], [note])


def remarks_on_cases(run: Run, cases: Sequence[Case]) -> list[str]:
    """Things that a plain PASS would hide."""
    planned = {case.name: case for case in cases}
    results = [(planned[result.name], result) for result in run.cases if result.name in planned and result.trials]
    remarks = []
    untraced = [case for case, result in results if case.unmetered and any(not t.cost.calls for t in result.trials)]
    if blind := dict.fromkeys(check_name(check) for check in all_checks(untraced) if needs_trace(check)):
        where = some_names([case.name for case in untraced if any(map(needs_trace, all_checks([case])))])
        remarks.append(f"no model call was seen in {where}, so these checks had nothing to read: {first_few([*blind])}")
    if cut := [case.name for case, result in results if any(t.ended_by == "max_turns" for t in result.trials)]:
        remarks.append(f"the simulated user ran out of turns (max_turns) before it was done in {some_names(cut)}")
    if again := [case.name for case, result in results if any(map(_repeated_its_tools, result.trials))]:
        remarks.append(f"a trial was run again, and so were its tools, in {some_names(again)}")
    return remarks


def _repeated_its_tools(trial: Trial) -> bool:
    return any(isinstance(note, RerunNote) for note in trial.notes)


def side_effects_remark(uses: Counter[str]) -> list[str]:
    if not uses:
        return []
    ran = first_few([f"{tool!r} ({counted(count, 'time')})" for tool, count in uses.items()])
    return [
        f"tools under side_effects really ran: {ran}; that key holds them back only in an audit, and stop_at does here"
    ]
