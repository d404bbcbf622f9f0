"""`taximeter audit`."""

import os
import select
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from taximeter.cli import flags

if TYPE_CHECKING:
    from taximeter.audit.planning import AuditPlan
    from taximeter.evals.cases import Case
    from taximeter.report.screen import Screen

# A CI runner may leave stdin open and never write to it.
_PIPE_SECONDS = 5
_LONGEST_ANSWER = 80


def command(
    suite: Annotated[Path, Argument(metavar="SUITE", help="A suite file: YAML, JSON or Python.")],
    yes: Annotated[bool, Option("--yes", help="Go ahead without asking.")] = False,
    budget: flags.Budget = None,
    model: flags.Model = None,
    keyword: flags.Keyword = None,
    concurrency: flags.Concurrency = None,
    prices: flags.Prices = None,
    price_as: flags.PriceAs = None,
    no_stream_usage: flags.NoStreamUsage = False,
    store: flags.Store = None,
    json: flags.Json = None,
) -> None:
    """Sabotage the agent, and list what the suite does not notice.

    Tools really run, so it shows its plan and asks first. Exits 0 if every sabotage was noticed, 1 if one was not,
    2 if the plan was not agreed to, and 3 if one is undecided.
    """
    from taximeter.audit.json_report import write_audit_json
    from taximeter.audit.output import AuditProgress, print_findings, stop_line
    from taximeter.audit.session import audit
    from taximeter.report.files import STDOUT
    from taximeter.report.screen import Screen
    from taximeter.run.lifecycle import Harness
    from taximeter.run.options import Options
    from taximeter.run.outputs import check_output
    from taximeter.run.suite_files import load_suites, run_name

    if json is not None:
        check_output(json, suite)
    options = Options(
        name=run_name([suite]),
        model=model,
        concurrency=concurrency,
        budget=budget,
        prices=flags.parsed_prices(prices),
        price_as=price_as,
        stream_usage=not no_stream_usage,
        store=store,
    )
    with redirect_stdout(sys.stderr) if json == STDOUT else nullcontext(), Harness(options) as harness:
        (loaded,), screen = load_suites([suite], keyword), Screen()
        questions = _Questions(screen, loaded.side_effects, options.budget_dollars, given=yes)
        result = audit(harness, loaded, questions, [AuditProgress(screen)])
        run = result.run
        questions.warn(result.plan)
        if run.stop and not result.began:
            screen.write([stop_line(run)])
        else:
            print_findings(screen, run, result.plan, result.findings, python=suite.suffix == ".py")
    if json is not None:
        write_audit_json(run, result.plan, result.findings, json)
    raise Exit(run.exit_code)


class _Questions:
    """Shows each plan, and asks."""

    def __init__(self, screen: "Screen", side_effects: Sequence[str], budget: Decimal | None, *, given: bool) -> None:
        self.given = given
        self._screen, self._side_effects, self._budget = screen, side_effects, budget
        self._warned: set[str] = set()
        self._piped = ""

    def to_clean_pass(self, cases: Sequence["Case"], known: "AuditPlan") -> bool:
        from taximeter.audit.output import clean_pass_lines

        self._screen.write(clean_pass_lines([case.name for case in cases], self._side_effects, self._budget))
        self.warn(known)
        return self._agrees("Run the clean pass?" if _at_a_terminal() else "Run the clean pass and the sabotages?")

    def to_sabotage(self, plan: "AuditPlan", source_runs: Sequence[str]) -> bool:
        from taximeter.audit.output import plan_lines

        self._screen.hide_status()
        self._screen.write(plan_lines(plan, source_runs, self._side_effects, self._budget))
        self.warn(plan)
        return self._agrees("Run the sabotages?")

    def warn(self, plan: "AuditPlan") -> None:
        from taximeter.audit.output import warning_lines

        self._screen.write(warning_lines([warning for warning in plan.warnings if warning not in self._warned]))
        self._warned.update(plan.warnings)

    def _agrees(self, question: str) -> bool:
        if self.given:
            return True
        # On stderr, so that it is seen when the report goes to a file.
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if _at_a_terminal():
            answer = sys.stdin.readline()
        else:
            answer = self._piped = _piped_line() or self._piped
        agreed = answer.strip().lower() in ("y", "yes")
        if not (_at_a_terminal() and answer):
            print("y" if agreed else "n" if answer else "(no answer)", file=sys.stderr)
        return agreed


def _at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _piped_line() -> str:
    """Empty when none comes. Unbuffered, so that a second line is still there for a second question."""
    if sys.stdin is None:
        return ""
    line = b""
    try:
        while len(line) < _LONGEST_ANSWER and not line.endswith(b"\n"):
            if not select.select([sys.stdin], [], [], _PIPE_SECONDS)[0] or not (byte := os.read(sys.stdin.fileno(), 1)):
                break
            line += byte
    except (OSError, ValueError):  # Windows cannot wait on a pipe, and a stand-in for stdin has no descriptor
        return sys.stdin.readline(_LONGEST_ANSWER)
    return line.decode(errors="replace")
