"""Grades a file of transcripts or a stored run."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from taximeter.concurrency import run_blocking
from taximeter.errors import UsageError
from taximeter.evals.cases import Case, all_checks
from taximeter.evals.checks.identity import fingerprint
from taximeter.evals.checks.running import models_of
from taximeter.evals.suite import Suite
from taximeter.grade.agreement_report import AgreementSink
from taximeter.grade.gate import GradingGate
from taximeter.grade.plan import GradingPlan, file_grading, run_grading
from taximeter.grade.stored import conversations_of
from taximeter.grade.transcript_file import read_transcripts
from taximeter.grade.trial import GradedTrial
from taximeter.metering.trial_meter import TrialMeter
from taximeter.records import Run, Sink
from taximeter.run.lifecycle import open_run
from taximeter.run.options import Options
from taximeter.run.plan import DEFAULT_CONCURRENCY, Plan
from taximeter.run.rounds import LocalExecutor, run_cases
from taximeter.run.suite_files import load_suites
from taximeter.store.database import NoStoreError
from taximeter.store.reader import Store
from taximeter.textfiles import missing_file

_RUNS_SEARCHED = 1000
_JUDGES_ONLY = ".judges"


def grade(
    suite_file: Path,
    source: str,
    options: Options,
    sinks: Sequence[Sink],
    keywords: Sequence[str] | None,
    tags: Sequence[str],
    agreement: AgreementSink | None = None,
) -> Run:
    """`source` is a file or, failing that, a stored run."""
    if options.record:
        _claim(Path(options.record))
    with open_run("grade", options, sinks) as run:
        [suite] = load_suites([suite_file])
        run.use_settings([suite])
        if os.path.exists(source) and not os.path.isdir(source):  # noqa: PTH110, PTH112 (Path raises on a long name)
            grading = file_grading(suite, read_transcripts(Path(source), run.limits.pricer), keywords, tags)
        else:
            stored = _stored_run(source)
            grading = run_grading(suite, stored, conversations_of(stored, run.limits.pricer), keywords, tags)
        if agreement:
            agreement.adopt(grading)

        def graded_trial(case: Case, number: int, meter: TrialMeter) -> GradedTrial:
            return GradedTrial(case, meter, grading.conversations[case.name][number - 1])

        gate, plan = GradingGate(grading, options.min_pass_rate), run.adopt(_plan(suite, grading, options))
        return run_blocking(run_cases(run, plan, gate, LocalExecutor(run, plan, graded_trial)))


def _claim(folder: Path) -> None:
    """Recording a trial replaces its recording, so an eval's cassettes would lose the agent's calls."""
    if not (folder / _JUDGES_ONLY).exists() and any(folder.glob("*.json")):
        raise UsageError(f"{folder} holds files that `grade` did not record; give the judges a folder of their own")
    with suppress(OSError):  # The cassettes say why the folder cannot be used.
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _JUDGES_ONLY).touch()


def _plan(suite: Suite, grading: GradingPlan, options: Options) -> Plan:
    return Plan(
        suites=[suite],
        cases=grading.cases,
        targets={},
        fingerprints={case.name: fingerprint(case) for case in grading.cases},
        models=models_of(all_checks(case for case in grading.cases if grading.conversations[case.name])),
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
