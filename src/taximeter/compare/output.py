"""A comparison as one table and a sentence for each variant: in a terminal, JSON, Markdown and a page."""

from collections.abc import Iterator
from decimal import Decimal
from importlib.resources import files
from pathlib import Path
from typing import Any

from taximeter.compare.figures import CaseShift, Comparison, VariantFigures
from taximeter.compare.paired import Difference
from taximeter.records import Call, CaseResult, Cost, Run, SavedResponse, Sink, Trial, TrialId, format_dollars
from taximeter.redaction import redact_deep
from taximeter.report.files import open_report
from taximeter.report.json_report import cost_keys, write_document
from taximeter.report.markdown import code, table
from taximeter.report.progress import Progress
from taximeter.report.screen import Screen
from taximeter.report.tables import aligned
from taximeter.report.text import labelled, one_line
from taximeter.wording import counted

_COLUMNS = ["variant", "pass rate", "difference (95%)", "per trial", "per pass", "median", "p95", "run"]
_MOST_SHIFTS = 8


class CompareProgress(Sink):
    """One status line for all the variants' runs."""

    def __init__(self, screen: Screen) -> None:
        self._screen, self._progress = screen, Progress()

    def trials_planned(self, count: int) -> None:
        self._progress.plan(count)
        self._screen.show_status(self._progress.status)

    def call_finished(self, trial_id: TrialId | None, call: Call, saved_response: SavedResponse | None) -> None:
        self._progress.add_call(call)

    def trial_finished(self, trial: Trial) -> None:
        self._progress.add_trial(trial.verdict)

    def run_finished(self, run: Run) -> None:
        self._screen.hide_status()


def comparison_lines(comparison: Comparison) -> list[str]:
    lines = [*aligned([_COLUMNS, *map(_row, comparison.variants)], range(1, 7)), ""]
    if shifts := comparison.shifts:
        rows = [[f"  {each.name}", each.variant, _shift(each)] for each in shifts[:_MOST_SHIFTS]]
        lines += [f"The cases that changed most, of {len(shifts):,}:", *(f"  {row}" for row in aligned(rows, ())), ""]
    lines += [line for note in comparison.notes for line in labelled("[compare] note:", note)]
    lines.append(f"[compare] {_scope(comparison)}")
    return [
        *lines,
        *(f"[compare] {one_line(each.name)} {sentence(comparison, each)}" for each in comparison.variants[1:]),
    ]


def write_json(comparison: Comparison, path: str | Path) -> None:
    write_document(_document(comparison), path)


def write_markdown(comparison: Comparison, path: str | Path) -> None:
    with open_report(path) as file:
        file.write("\n\n".join(_markdown_blocks(comparison)) + "\n")


def write_html(comparison: Comparison, path: str | Path) -> None:
    from taximeter.report.html.page import write_page

    data = {
        "suite": comparison.variants[0].run.suite,
        "scope": _scope(comparison),
        "verdict": comparison.verdict,
        "hasMargin": comparison.margin is not None,
        "notes": comparison.notes,
        "columns": _COLUMNS,
        "variants": [_plotted(comparison, variant) for variant in comparison.variants],
        "shifts": [[each.name, each.variant, _shift(each)] for each in comparison.shifts],
    }
    script, style = (
        (files("taximeter.compare") / name).read_text(encoding="utf-8") for name in ("page.js", "page.css")
    )
    write_page(path, redact_deep(data), script=script, style=style)


def sentence(comparison: Comparison, variant: VariantFigures) -> str:
    """Such as "costs 94% less; passes 5.6 points fewer (0.8 to 10.4)". The variant's name goes before it."""
    cost, is_cheaper = _cost_words(comparison.variants[0], variant)
    if (difference := variant.difference) is None:
        return f"{cost}; quality unknown: no case has a verdict in both"
    if difference.low > 0 or difference.high < 0:
        near, far = sorted(100 * abs(end) for end in (difference.low, difference.high))
        more = "more" if difference.mean > 0 else "fewer"
        words = f"{cost}; passes {100 * abs(difference.mean):.1f} points {more} ({near:.1f} to {far:.1f})"
    else:
        words = f"{cost}{', so is cheaper' if is_cheaper else ''}; quality undecided ({_interval(difference)} points)"
        words += f": {_what_would_decide(difference, 0)}" if comparison.margin is None else ""
    if comparison.margin is None:
        return words
    margin, verdict = f"the margin of {100 * comparison.margin:g} points", comparison.verdict_on(variant)
    if verdict != "error":
        return f"{words}; {'within' if verdict == 'pass' else 'worse than'} {margin}"
    if difference.low >= -comparison.margin:
        return f"{words}; undecided against {margin} until every trial has a verdict"
    return f"{words}; undecided against {margin}: {_what_would_decide(difference, -comparison.margin)}"


def _cost_words(reference: VariantFigures, variant: VariantFigures) -> tuple[str, bool]:
    before, after = reference.cost_per_trial, variant.cost_per_trial
    if not variant.cost_complete or after is None:
        return "has a cost that is not fully known", False
    if not reference.cost_complete or before is None:
        return "cannot be compared on cost, since the reference's is not fully known", False
    if after >= 2 * before:
        return (
            f"costs {after / before:.1f} times as much" if before else "costs more" if after else "costs the same"
        ), False
    if (change := abs(after / before - 1)) < Decimal("0.005"):
        return "costs the same", False
    return (
        f"costs {min(change, Decimal('0.99')) if after else change:.0%} {'less' if after < before else 'more'}",
        after < before,
    )


def _what_would_decide(difference: Difference, boundary: float) -> str:
    if (needed := difference.cases_to_decide(boundary)) is None:
        return "no difference was seen, and more cases would narrow that; --margin says how close is close enough"
    rounded = float(f"{max(needed, difference.cases + 1):.2g}")
    return f"about {rounded:,.0f} cases like these {difference.cases:,} would decide it"


def _scope(comparison: Comparison) -> str:
    reference, cost = comparison.variants[0], _total(comparison)
    trials = sum(len(case.trials) for variant in comparison.variants for case in variant.cases.values())
    return (
        f"{counted(len(reference.cases), 'case')}, {counted(trials, 'trial')}, total cost {cost}; "
        f"the reference is {one_line(reference.name)}"
    )


def _total(comparison: Comparison) -> Cost:
    return sum((variant.run.cost for variant in comparison.variants), Cost())


def _row(variant: VariantFigures) -> list[str]:
    def dollars(amount: Decimal | None) -> str:
        return (
            "unknown" if amount is None else f"{'' if variant.cost_complete else 'at least '}{format_dollars(amount)}"
        )

    difference = variant.difference
    return [
        variant.name,
        "-" if variant.pass_rate is None else f"{variant.pass_rate:.1%}",
        f"{100 * difference.mean:+.1f} ({_interval(difference)})" if difference else "-",
        dollars(variant.cost_per_trial),
        dollars(variant.cost_per_pass) if variant.pass_rate else "-",
        *("-" if seconds is None else f"{seconds:.2f} s" for seconds in (variant.median_seconds, variant.slow_seconds)),
        variant.run.id,
    ]


def _interval(difference: Difference) -> str:
    return f"{100 * difference.low:+.1f} to {100 * difference.high:+.1f}"


def _shift(shift: CaseShift) -> str:
    def tally(case: CaseResult) -> str:
        return f"{case.passes}/{case.passes + case.failures}"

    return f"{tally(shift.before)} -> {tally(shift.after)}"


def _document(comparison: Comparison) -> dict[str, Any]:
    def row(variant: VariantFigures) -> dict[str, Any]:
        keys = (
            "pass_rate",
            "cost_per_trial",
            "cost_per_pass",
            "cost_complete",
            "median_seconds",
            "slow_seconds",
            "errors",
        )
        difference, is_reference = variant.difference, variant is comparison.variants[0]
        return {
            "name": variant.name,
            "run": variant.run.id,
            **{key: getattr(variant, key) for key in keys},
            "difference": difference
            and {key: getattr(difference, key) for key in ("mean", "low", "high", "standard_error", "cases")},
            "frontier": comparison.on_frontier(variant),
            "verdict": None if is_reference else comparison.verdict_on(variant),
            "summary": None if is_reference else sentence(comparison, variant),
        }

    changed = [
        {"name": each.name, "variant": each.variant, "before": each.before.pass_rate, "after": each.after.pass_rate}
        for each in comparison.shifts
    ]
    return {
        "verdict": comparison.verdict,
        **cost_keys(_total(comparison)),
        "margin": comparison.margin,
        "variants": [*map(row, comparison.variants)],
        "changed_cases": changed,
        "notes": comparison.notes,
    }


def _markdown_blocks(comparison: Comparison) -> Iterator[str]:
    reference, *others = comparison.variants
    yield f"### Compared with {code(reference.name)}"
    yield "\n".join(f"- {code(variant.name)} {sentence(comparison, variant)}." for variant in others)
    rows = [[code(name), *rest] for name, *rest in map(_row, comparison.variants)]
    yield from table([column.capitalize() for column in _COLUMNS], rows, len(rows), "variant")
    if shifts := comparison.shifts:
        rows = [[code(each.name), code(each.variant), _shift(each)] for each in shifts[:_MOST_SHIFTS]]
        yield from table(["Case that changed", "Variant", "Passes"], rows, len(shifts), "case")
    yield from (f"Note: {code(note)}" for note in comparison.notes)
    yield f"{counted(len(reference.cases), 'case')}; total cost {_total(comparison)}."


def _plotted(comparison: Comparison, variant: VariantFigures) -> dict[str, Any]:
    reference, difference = comparison.variants[0], variant.difference
    return {
        "name": variant.name,
        "row": _row(variant),
        "sentence": None if variant is reference else sentence(comparison, variant),
        "verdict": comparison.verdict_on(variant),
        "rate": variant.pass_rate,
        "reach": difference and [difference.low - difference.mean, difference.high - difference.mean],
        "cost": float(variant.cost_per_trial or 0) if variant.cost_complete else None,
        "frontier": comparison.on_frontier(variant),
    }
