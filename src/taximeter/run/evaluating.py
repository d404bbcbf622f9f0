"""Runs cases from Python."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from taximeter.concurrency import run_blocking
from taximeter.evals.cases import Case
from taximeter.evals.diagnosis.noise import Patterns
from taximeter.evals.gate.protocol import Gate
from taximeter.evals.gate.threshold import ThresholdGate
from taximeter.evals.suite import Suite
from taximeter.evals.suites.validate import as_cases
from taximeter.records import Run
from taximeter.report.terminal import TerminalSink
from taximeter.run.lifecycle import open_run
from taximeter.run.options import Keywords, Options
from taximeter.run.rounds import run_cases
from taximeter.targets.python import name_of

Cases = Iterable[Case | Mapping[str, Any]]


def evaluate(agent: object, cases: Cases, **options: Unpack[Keywords]) -> Run:
    """Run the cases against the agent, printing nothing. Raises UsageError for an empty or faulty suite."""
    return run_blocking(evaluate_async(agent, cases, **options))


async def evaluate_async(agent: object, cases: Cases, **options: Unpack[Keywords]) -> Run:
    """`evaluate`, for code that is already async."""
    return await _evaluate(agent, cases, options, printed=False)


def run_evals(agent: object, cases: Cases, **options: Unpack[Keywords]) -> int:
    """Print what `taximeter eval` prints, and return how many cases did not pass: at most 255, for `sys.exit`.

    A known-failing case does not count, and a run that is not green never returns 0.
    """
    run = run_blocking(_evaluate(agent, cases, options, printed=True))
    missed = sum(case.verdict != "pass" and not case.known_failing for case in run.cases)
    return min(255, missed or int(run.verdict != "pass"))


async def _evaluate(agent: object, cases: Cases, keywords: Keywords, *, printed: bool) -> Run:
    keywords.setdefault("name", name_of(agent))
    options = Options.of(keywords)
    sinks = [TerminalSink(stored=options.keeps_text)] if printed else []
    suite = Suite(name=options.name, folder=Path.cwd(), cases=as_cases(cases), load_agent=lambda: agent)
    with open_run("eval", options, sinks) as run:
        plan = run.plan([suite])
        return await run_cases(run, plan, gate_for(plan.cases, options, run.ignore))


def gate_for(cases: Sequence[Case], options: Options, ignore: Patterns = (), *, partial: bool = False) -> Gate:
    """A diagnosis skips what `ignore` matches. `partial` says that the cases are only some of the suite's."""
    if options.baseline is None:
        return ThresholdGate(cases, 1 if options.trials is None else options.trials, options.min_pass_rate, ignore)
    from taximeter.evals.gate.baseline_file import read_baseline
    from taximeter.evals.gate.regression import BaselineGate

    return BaselineGate(
        cases,
        read_baseline(options.baseline_file),
        screen=options.trials,
        min_pass_rate=options.min_pass_rate,
        max_cost_rise=options.max_cost_rise,
        partial=partial,
        ignore=ignore,
    )
