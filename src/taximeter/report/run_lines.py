"""The lines that end a run."""

from taximeter.records import Run
from taximeter.report import verdicts
from taximeter.report.cost_sheet import CostSheet
from taximeter.report.lines import cost_phrase, run_cost_facts, trace_line, with_facts
from taximeter.report.text import labelled
from taximeter.wording import counted

_MOST_OTHER_CALLS = 10


def closing_lines(run: Run, sheet: CostSheet, *, verbose: bool, stored: bool) -> list[str]:
    cost, tag = run.cost, f"[{run.kind}]" if run.kind in ("audit", "baseline", "import") else "[eval]"
    return [
        *note_lines(run, tag),
        *other_call_lines(run, verbose=verbose),
        *(f"{tag} {sentence}" for sentence in (*verdicts.reliability(run), *verdicts.no_regression(run))),
        *cost_lines(sheet, verbose=verbose, kind=run.kind),
        *stop_lines(run, tag, resumable=stored),
        with_facts(
            f"{tag} {verdicts.passed_count(run)} -- total cost {cost}",
            [*verdicts.outcome_facts(run), *run_cost_facts(run)],
        ),
    ]


def note_lines(run: Run, tag: str) -> list[str]:
    return [line for note in run.other_notes for line in labelled(f"{tag} note:", note)]


def cost_lines(sheet: CostSheet, *, verbose: bool, kind: str = "eval") -> list[str]:
    bill = sheet.bill() if verbose or sheet.says_more_than_total else []
    return [*bill, *(f"[cost] {note}" for note in sheet.price_notes(kind))]


def other_call_lines(run: Run, *, verbose: bool) -> list[str]:
    calls = list(run.other_calls)
    if not calls:
        return []
    unowned = sum(call.attribution == "none" for call in calls)
    kinds = [(unowned, "with no owner"), (len(calls) - unowned, "from abandoned trials")]
    what = " and ".join(f"{counted(count, 'call')} {kind}" for count, kind in kinds if count)
    shown = calls if verbose else calls[:_MOST_OTHER_CALLS]
    lines = [f"[cost] the total includes {what} ({cost_phrase(run.other_calls.cost)})"]
    lines += [f"  {trace_line(call)}" for call in shown]
    if len(shown) < len(calls):
        lines.append(f"  ... {counted(len(calls) - len(shown), 'more call')} (-v shows them)")
    return lines


def stop_lines(run: Run, tag: str, *, resumable: bool = False) -> list[str]:
    if run.stop is None:
        return []
    lines = labelled(f"{tag} stopped:", run.stop.message)
    stopped = [case for case in run.cases if verdicts.was_stopped(case, run)]
    begun = sum(bool(case.trials) for case in stopped)
    counts = [(begun, "cut short"), (len(stopped) - begun, "never ran")]
    if run.stop.cause == "interrupted":  # a trial that was under way leaves no result to tell it by
        counts = [(len(stopped), "did not finish")]
    if stopped and not verdicts.is_session(run):
        lines.append("  " + ", ".join(f"{counted(count, 'case')} {words}" for count, words in counts if count))
    if resumable and run.kind == "eval" and run.cost.calls and "--resume" not in run.stop.message:
        first = {"interrupted": "", "budget": " and a higher --budget"}.get(run.stop.cause, ", once that is fixed")
        lines.append(f"  to carry on from here, run it again with --resume{first}")
    return lines
