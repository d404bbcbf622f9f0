"""`eval --failed`: the cases that did not pass when they were last run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from taximeter.errors import UsageError
from taximeter.evals.suite import Suite
from taximeter.store.database import NoStoreError
from taximeter.store.reader import Store

_RUNS_SEARCHED = 500


def only_failed(suites: Sequence[Suite], name: str, store_folder: Path) -> list[Suite]:
    """`name` is that of a run of these suites with no selection. A case that never ran has not passed either."""
    wanted = {(suite.name, case.name) for suite in suites for case in suite.cases}
    passed = _passed_last_time(wanted, name, store_folder)
    narrowed = [replace(s, cases=[case for case in s.cases if (s.name, case.name) not in passed]) for s in suites]
    if not any(suite.cases for suite in narrowed):
        raise UsageError("--failed has nothing to run: every case passed last time; run them all without it")
    return [suite for suite in narrowed if suite.cases]


def _passed_last_time(wanted: set[tuple[str, str]], name: str, store_folder: Path) -> set[tuple[str, str]]:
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
        verdicts = {case.name: case.verdict for case in store.load(run.id).cases}
        for suite, case in list(unknown):
            if verdict := verdicts.get(f"{suite}: {case}") or verdicts.get(case):
                unknown.remove((suite, case))
                passed |= {(suite, case)} if verdict == "pass" else set()
        if not unknown:
            break
    return passed
