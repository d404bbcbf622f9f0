"""Grades a file of transcripts or a stored run."""

import os
from collections.abc import Sequence
from pathlib import Path

from taximeter.api.harness import Harness
from taximeter.api.options import Options
from taximeter.api.plan import DEFAULT_CONCURRENCY, Plan, pricer_of
from taximeter.api.suite_files import load_suites
from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError
from taximeter.evals.cases import all_checks
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.checks.running import models_of
from taximeter.evals.grading.docket import Docket, file_docket, run_docket
from taximeter.evals.grading.gate import GradingGate
from taximeter.evals.grading.player import GradingPlayer
from taximeter.evals.grading.stored import conversations_of
from taximeter.evals.grading.transcripts import read_transcripts
from taximeter.evals.suite import Suite
from taximeter.records import Run, Sink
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
        pricer = harness.policy.pricer = pricer_of([suite], options)
        if os.path.exists(source) and not os.path.isdir(source):  # noqa: PTH110, PTH112 (Path raises on a long name)
            docket = file_docket(suite, read_transcripts(Path(source), pricer), keyword, tags)
        else:
            run = _stored_run(source)
            docket = run_docket(suite, run, conversations_of(run, pricer), keyword, tags)
        gate, player = GradingGate(docket, options.min_pass_rate), GradingPlayer(docket.conversations, harness.policy)
        plan = _plan(suite, docket, pricer, options)
        return run_blocking(harness.run(plan, gate, sinks, kind="grade", player=player))


def _plan(suite: Suite, docket: Docket, pricer: Pricer, options: Options) -> Plan:
    graded = [case for case in docket.cases if docket.conversations[case.name]]
    judges = models_of(all_checks(graded))
    for judge in judges:
        judge.check()
    return Plan(
        suites=[suite],
        cases=docket.cases,
        subjects={},
        fingerprints={case.name: fingerprint(case) for case in docket.cases},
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
