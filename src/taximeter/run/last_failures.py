"""`eval --failed`: the cases that did not pass when they were last run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.evals.suite import Suite
from taximeter.records import CaseResult
from taximeter.run.plan import with_distinct_names
from taximeter.store.database import NoStoreError
from taximeter.store.loading import NOT_JUDGED
from taximeter.store.reader import Store

_RUNS_SEARCHED = 500


def only_failed(suites: Sequence[Suite], name: str, store_folder: Path) -> list[Suite]:
    """`name` is that of a run of these suites with no selection. A case that never ran has not passed either."""
    suites = with_distinct_names(suites)  # Cassettes and baselines know a case by the name it has in the whole run.
    passed = _passed_last_time({case.name for suite in suites for case in suite.cases}, name, store_folder)
    narrowed = [replace(s, cases=[case for case in s.cases if case.name not in passed]) for s in suites]
    if not any(suite.cases for suite in narrowed):
        raise UsageError("--failed has nothing to run: every case passed last time; run them all without it")
    return [suite for suite in narrowed if suite.cases]


def _passed_last_time(wanted: set[str], name: str, store_folder: Path) -> set[str]:
    """Each case is looked up in the newest run that has it, so that the list shrinks as cases are mended."""
    try:
        store = Store.open(store_folder)
        runs = [run for run in store.runs(_RUNS_SEARCHED) if run.kind == "eval" and not run.group]
    except NoStoreError:
        runs = []
    if not (runs := [run for run in runs if run.suite == name or run.suite.startswith(f"{name} -")]):
        raise UsageError(f"--failed needs an earlier run, and none of {name} is stored; run it once without")
    passed, unknown = set(), set(wanted)
    for run in runs:
        cases = [case for case in store.load(run.id).cases if case.name in unknown]
        unknown -= {case.name for case in cases}
        passed |= {case.name for case in cases if _passed(case)}
        if not unknown:
            break
    return passed


def _passed(case: CaseResult) -> bool:
    """A case of a killed run shows the verdict of its trials so far, which the rest might have overturned."""
    return case.verdict == "pass" and case.explanation != NOT_JUDGED and not (case.measured and case.failures)
