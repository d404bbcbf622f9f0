"""Asks the user before an audit runs anything, since the agent's tools really run."""

import os
import select
import sys
from collections.abc import Sequence
from decimal import Decimal

from taximeter.audit.output import clean_pass_lines, plan_lines, warning_lines
from taximeter.audit.planning import AuditPlan
from taximeter.evals.cases import Case
from taximeter.report.screen import Screen

# A CI runner may leave stdin open and never write to it.
_PIPE_SECONDS = 5
_LONGEST_ANSWER = 80


class Questions:
    """Shows what an audit is about to do, and asks whether it may. `given` is consent to everything in advance."""

    def __init__(self, screen: Screen, side_effects: Sequence[str], budget: Decimal | None, *, given: bool) -> None:
        self.given = given
        self._screen, self._side_effects, self._budget = screen, side_effects, budget
        self._warned: set[str] = set()
        self._piped = ""

    def to_clean_pass(self, cases: Sequence[Case], known: AuditPlan) -> bool:
        self._screen.write(clean_pass_lines([case.name for case in cases], self._side_effects, self._budget))
        self.warn(known)
        return self._agrees("Run the clean pass?" if _at_a_terminal() else "Run the clean pass and the sabotages?")

    def to_sabotage(self, plan: AuditPlan, source_runs: Sequence[str]) -> bool:
        self._screen.hide_status()
        self._screen.write(plan_lines(plan, source_runs, self._side_effects, self._budget))
        self.warn(plan)
        return self._agrees("Run the sabotages?")

    def warn(self, plan: AuditPlan) -> None:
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
