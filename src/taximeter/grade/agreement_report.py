"""Prints the agreement between verdicts and labels, and adds it to the JSON report."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from taximeter.grade.agreement import Agreement, Confusion
from taximeter.grade.labels import Label, place, read_labels
from taximeter.grade.plan import GradingPlan
from taximeter.records import Run, Sink
from taximeter.records.run import wilson_interval
from taximeter.redaction import redact, redact_deep
from taximeter.report.screen import Screen
from taximeter.report.text import one_line
from taximeter.wording import counted

_MOST_CHECKS = 10
_MOST_DISAGREEMENTS = 10


class AgreementSink(Sink):
    """Holds the labels of one grading. The file is read at once, so that a bad row is found before a judge is paid."""

    def __init__(self, path: Path, *, verbose: bool = False) -> None:
        self._labels: Sequence[Label] = read_labels(path)
        self._warnings: Sequence[str] = ()
        self._verbose = verbose

    def adopt(self, grading: GradingPlan) -> None:
        self._labels, self._warnings = place(self._labels, grading)

    def run_finished(self, run: Run) -> None:
        lines = _lines(Agreement(run, self._labels, self._warnings), verbose=self._verbose)
        Screen(None).write(["", *map(redact, lines)])

    def json_members(self, run: Run) -> Mapping[str, object]:
        return {"agreement": redact_deep(Agreement(run, self._labels, self._warnings).to_dict())}


def _lines(agreement: Agreement, *, verbose: bool) -> Iterator[str]:
    groups = sorted(agreement.by_check.items(), key=lambda group: -(group[1].fp + group[1].fn))
    for check, counts in groups if verbose else groups[:_MOST_CHECKS]:
        yield from _count_lines(one_line(check, None) if check else "the trial's verdict", counts)
    if len(groups) > _MOST_CHECKS and not verbose:
        yield f"[labels] and {counted(len(groups) - _MOST_CHECKS, 'more check')}; -v shows all"
    if len(groups) > 1:
        yield from _count_lines("all labels", agreement.overall)
    shown = agreement.disagreements if verbose else agreement.disagreements[:_MOST_DISAGREEMENTS]
    for pair in shown:
        label, check = pair.label, f", {one_line(pair.check)}" if pair.check else ""
        yield f"[labels] FALSE {pair.verdict.upper()} {one_line(label.name)} (trial {label.trial}{check})"
        yield f"  reason: {one_line(pair.reason, None if verbose else 500)}"
        if label.note:
            yield f"  your note: {one_line(label.note, None if verbose else 500)}"
    if rest := len(agreement.disagreements) - len(shown):
        yield f"[labels] and {counted(rest, 'more disagreement')}; -v shows all"
    for warning in agreement.warnings:
        yield f"[labels] warning: {one_line(warning, None)}"


def _count_lines(title: str, counts: Confusion) -> Iterator[str]:
    if not counts.total:
        yield f"[labels] {title}: no verdict on {counted(counts.no_verdict, 'label')}"
        return
    agreed, kappa = counts.tp + counts.tn, "undefined" if counts.kappa is None else f"{counts.kappa:.2f}"
    yield f"[labels] {title}: {agreed:,} of {counts.total:,} agree ({agreed / counts.total:.1%}), kappa {kappa}"
    yield f"  labelled pass: {counts.tp:,} passed, {counts.fn:,} failed; false fails {_rate(counts.fn, counts.good)}"
    yield f"  labelled fail: {counts.fp:,} passed, {counts.tn:,} failed; false passes {_rate(counts.fp, counts.bad)}"


def _rate(wrong: int, count: int) -> str:
    interval = wilson_interval(wrong, count)
    return f"{wrong / count:.1%} (95%: {interval[0]:.1%} to {interval[1]:.1%})" if interval else "unknown"
