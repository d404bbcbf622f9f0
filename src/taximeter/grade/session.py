"""Grades a file of transcripts or a stored run."""

import os
from collections.abc import Sequence
from pathlib import Path

from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError
from taximeter.evals.cases import all_checks
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.checks.running import models_of
from taximeter.evals.suite import Suite
from taximeter.grade.executor import GradingExecutor
from taximeter.grade.gate import GradingGate
from taximeter.grade.plan import GradingPlan, file_grading, run_grading
from taximeter.grade.stored import conversations_of
from taximeter.grade.transcript_file import read_transcripts
from taximeter.records import Run, Sink
from taximeter.run.lifecycle import Harness
from taximeter.run.options import Options
from taximeter.run.plan import DEFAULT_CONCURRENCY, Plan, pricer_of
from taximeter.run.suite_files import load_suites
from taximeter.store.database import NoStoreError
from taximeter.store.reader import Store
from taximeter.textfiles import missing_file
from taximeter.wire.prices import Pricer

_RUNS_SEARCHED = 1000


def grade(
    suite_file: Path, source: str, options: Options, sinks: Sequence[Sink], keyword: str | None, tags: Sequence[str]
) -> Run:
    """`source` is a file or, failing that, a stored run."""
    with Harness(options) as harness:
        [suite] = load_suites([suite_file])
        pricer = harness.limits.pricer = pricer_of([suite], options)
        if os.path.exists(source) and not os.path.isdir(source):  # noqa: PTH110, PTH112 (Path raises on a long name)
            grading = file_grading(suite, read_transcripts(Path(source), pricer), keyword, tags)
        else:
            run = _stored_run(source)
            grading = run_grading(suite, run, conversations_of(run, pricer), keyword, tags)
        gate, executor = (
            GradingGate(grading, options.min_pass_rate),
            GradingExecutor(grading.conversations, harness.limits),
        )
        plan = _plan(suite, grading, pricer, options)
        return run_blocking(harness.run(plan, gate, sinks, kind="grade", executor=executor))


def _plan(suite: Suite, grading: GradingPlan, pricer: Pricer, options: Options) -> Plan:
    graded = [case for case in grading.cases if grading.conversations[case.name]]
    judges = models_of(all_checks(graded))
    for judge in judges:
        judge.check()
    return Plan(
        suites=[suite],
        cases=grading.cases,
        targets={},
        fingerprints={case.name: fingerprint(case) for case in grading.cases},
        models=judges,
        pricer=pricer,
        concurrency=options.concurrency or DEFAULT_CONCURRENCY,
    )


def _stored_run(ref: str) -> Run:
    if ref != "last" and os.path.isdir(ref):  # noqa: PTH112
        raise UsageError(f"{ref}: this is a folder; give one JSONL file of transcripts")
    if not ref.isalnum():
        raise missing_file(Path(ref))
    try:
        store = Store.open()
    except NoStoreError as error:
        raise UsageError(f"there is no file {ref!r}, and {error}") from None
    run = store.load(_latest(store) if ref == "last" else ref)
    if run.kind == "audit":
        raise UsageError(f"run {run.id} is an audit, whose trials were sabotaged on purpose; grade an eval instead")
    if not store.keeps_text(run.id):
        raise UsageError(
            f"run {run.id} was stored without its text (--store no-text), so checks on it would pass or fail by "
            "accident; run it again with --store full"
        )
    return run


def _latest(store: Store) -> str | None:
    """Not a grading, so that the same command can be tried again and again on the same run."""
    return next((run.id for run in store.runs(_RUNS_SEARCHED) if run.kind not in ("grade", "audit")), None)
