"""The words for how cases and runs went, shared by every report."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from taximeter.records import CaseResult, Run, Trial
from taximeter.records.trial import NOT_KEPT
from taximeter.report.text import one_line
from taximeter.wording import counted

_ENDINGS = {
    "user": "the simulated user ended the conversation",
    "max_turns": "the conversation was cut off at max_turns",
    "stop_at": "the trial was stopped at a tool listed under stop_at",
}


@dataclass(frozen=True, slots=True)
class Example:
    """A trial that did not pass, standing for those with the same complaints."""

    trial: Trial
    alike: int


def is_session(run: Run) -> bool:
    """A chat or a traced command, which has no verdict to show."""
    return run.kind in ("chat", "trace")


def tally(case: CaseResult) -> str:
    """Such as "1 passed, 3 errors, of 4"."""
    parts = [f"{case.passes} passed"]
    if case.failures:
        parts.append(f"{case.failures} failed")
    if case.errors:
        parts.append(counted(case.errors, "error"))
    return f"{', '.join(parts)}{',' if len(parts) > 1 else ''} of {len(case.trials)}"


def pass_rate(case: CaseResult) -> str:
    if case.pass_rate is None or case.interval is None:
        return "no pass rate"
    low, high = case.interval
    return f"pass rate {_percent(case.pass_rate)} (95% interval {_percent(low)} to {_percent(high)})"


def failing_checks(case: CaseResult) -> list[str]:
    """How often each check failed or gave no verdict, of the trials in which it ran. The worst comes first."""
    tallies: dict[tuple[str, int | None], Counter[str]] = defaultdict(Counter)
    for trial in case.trials:
        for check in trial.checks:
            tallies[check.name, check.turn][check.verdict] += 1
    has_turns = any(len(trial.turns) > 1 for trial in case.trials)
    sentences = []
    for (name, turn), counts in sorted(tallies.items(), key=lambda item: (-item[1]["fail"], -item[1]["error"])):
        outcomes = [(counts["fail"], "failed in"), (counts["error"], "gave no verdict in")]
        if how := " and ".join(f"{words} {count}" for count, words in outcomes if count):
            where = f" (turn {turn})" if turn and has_turns else ""
            sentences.append(f"{one_line(name, 100)}{where} {how} of {counted(counts.total(), 'trial')}")
    return sentences


def remarks(trial: Trial) -> list[str]:
    """The trial's notes. They say why the conversation ended, unless they were not kept."""
    notes = [note for note in trial.notes if note != NOT_KEPT]
    return notes or ([_ENDINGS[trial.ended_by]] if trial.ended_by else [])


def case_word(case: CaseResult) -> str:
    """The verdict, but for a case that passed only because no pass rate was asked of it."""
    return "measured" if case.measured and case.failures and case.verdict == "pass" else case.verdict


def explains_more(case: CaseResult) -> bool:
    """The gate's sentence is more than the tally in other words."""
    return case.explanation not in ("", f"passed {case.passes}/{len(case.trials)}")


def marks(case: CaseResult) -> list[str]:
    found = ["flaky"] if case.flaky else []
    if case.known_failing:
        found.append("marked known failing, but passes" if case.verdict == "pass" else "known failing")
    return found


def examples(case: CaseResult) -> list[Example]:
    """One trial for each distinct complaint, failures before errors."""
    first_with: dict[tuple[str, str], Trial] = {}
    alike: dict[int, int] = {}
    for trial in sorted((t for t in case.trials if t.verdict != "pass"), key=lambda t: t.verdict != "fail"):
        keys = [(trial.verdict, str(complaint)) for complaint in trial.complaints or ("",)]
        shown_by = [first_with.setdefault(key, trial) for key in keys]
        example = trial if any(other is trial for other in shown_by) else shown_by[0]
        alike[example.number] = alike.get(example.number, -1) + 1
    by_number = {trial.number: trial for trial in case.trials}
    return [Example(by_number[number], count) for number, count in alike.items()]


def first_complaint(case: CaseResult) -> str:
    return next((complaint for example in examples(case) for complaint in example.trial.complaints), "")


def was_stopped(case: CaseResult, run: Run) -> bool:
    """The run's early stop is all that there is to say about this case."""
    if run.stop is None or case.verdict != "error" or run.kind == "import":
        return False
    complaints = [complaint for trial in case.trials for complaint in trial.complaints]
    return all(complaint.endswith(run.stop.message) or complaint in run.stop.message for complaint in complaints)


def passed_count(run: Run) -> str:
    """A baseline's case "passes" by being measured, and an audit's by missing a sabotage, so they count otherwise."""
    if run.kind == "audit":
        noticed = sum(finding.outcome == "noticed" for finding in run.findings)
        return f"{noticed}/{len(run.findings)} sabotages noticed" if run.findings else "no findings"
    if run.kind == "import":
        return f"{counted(len(run.cases), 'trace')}, {counted(run.cost.calls, 'model call')}"
    passes = f"{sum(case.passes for case in run.cases)}/{len(run.trials)} trials passed"
    if run.kind == "baseline":
        recorded = f"{counted(len(run.cases), 'case')} recorded" if run.verdict == "pass" else "not recorded"
        return f"{recorded}, {passes}"
    if run.measured:
        return f"{counted(len(run.cases), 'case')} measured, {passes}"
    return f"{sum(case.verdict == 'pass' for case in run.cases)}/{len(run.cases)} passed"


def outcome_facts(run: Run) -> list[str]:
    """What became of the cases that did not pass, and a verdict that the cases alone would not suggest."""
    if run.kind == "audit":
        outcomes = [finding.outcome for finding in run.findings]
        return [f"{outcomes.count(each)} {each}" for each in ("unnoticed", "undecided") if each in outcomes]
    if run.kind == "import":
        return ["stopped early"] if run.stop else []
    failed = [case for case in run.cases if case.verdict == "fail"]
    known = sum(case.known_failing for case in failed)
    stopped = sum(was_stopped(case, run) for case in run.cases)
    errors = sum(case.verdict == "error" for case in run.cases) - stopped
    counts = [
        (len(failed) - known, f"{len(failed) - known} failed"),
        (known, f"{known} known failing"),
        (errors, counted(errors, "error")),
        (stopped, f"{stopped} unfinished"),
    ]
    facts = [", ".join(words for count, words in counts if count)]
    if run.verdict == "fail" and len(failed) == known:
        facts.append("the gate is red")
    elif run.stop and not stopped:
        facts.append("stopped early")
    elif run.verdict == "error" and not errors and not stopped:
        facts.append("no verdict")
    return [fact for fact in facts if fact]


def no_regression(run: Run) -> list[str]:
    """All that a green run says of its baseline. It is not a proof that nothing got worse."""
    compared = sum(case.before is not None for case in run.cases)
    if not compared or run.verdict != "pass":
        return []
    return [f"no regression was shown in {counted(compared, 'case')} compared with the baseline"]


def reliability(run: Run) -> list[str]:
    """pass^k and pass@k, when every case had several trials and no baseline gave the failing ones more."""
    all_pass = run.pass_k
    if len(all_pass) < 2 or any(case.before for case in run.cases):
        return []
    shown = [k for k in all_pass if k <= 4 or k == len(all_pass)]
    return [
        " ".join(f"pass{sign}{k}={figures[k]:.3f}" for k in shown)
        for sign, figures in (("^", all_pass), ("@", run.pass_at_k))
    ]


def _percent(share: float) -> str:
    """Only all and none are shown as 100% and 0%."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.01), 0.99):.0%}"
