"""What calls with no owner mean for a run's verdict, given that no check saw them."""

from collections.abc import Sequence
from dataclasses import replace

from taximeter.evals.cases import Case, all_checks
from taximeter.evals.checks.limits import MaxCalls, MaxCost, MaxTokens
from taximeter.evals.checks.logic import leaves
from taximeter.records import Call, Run
from taximeter.wording import counted


def with_unowned_notes(run: Run, cases: Sequence[Case], unowned: Sequence[Call]) -> Run:
    """A run cannot be green if they used tools, or if a limit might have been passed with them counted in."""
    if not (unowned := [call for call in unowned if not call.rejected]):
        return run
    has_limits = any(isinstance(check, MaxCalls | MaxCost | MaxTokens) for check in leaves(all_checks(cases)))
    in_doubt = run.verdict == "pass" and (has_limits or any(call.tool_calls for call in unowned))
    note = (
        f"no check saw {counted(len(unowned), 'call')} made in a thread that belongs to no trial"
        f"{', so there is no verdict' if in_doubt else ''}; start that thread in the agent, or use a ThreadPoolExecutor"
    )
    return replace(run, notes=(*run.notes, note), verdict="error" if in_doubt else run.verdict)
