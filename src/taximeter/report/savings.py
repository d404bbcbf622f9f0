"""What `savings` prints, as text and as JSON."""

from dataclasses import asdict
from pathlib import Path

from taximeter.costs.saving import Saving
from taximeter.costs.savings import Savings
from taximeter.records import Run, format_dollars
from taximeter.report.json_report import cost_keys, identity_keys, write_document
from taximeter.report.text import labelled, one_line
from taximeter.wording import counted


def savings_lines(run: Run, savings: Savings) -> list[str]:
    lines = [f"run {run.id} of {one_line(run.suite)}: {counted(savings.cost.calls, 'call')}, {savings.cost}", ""]
    for number, finding in enumerate(savings.findings, 1):
        lines.append(
            f"{number}. {_amount(finding, savings)}  {finding.kind}: {one_line(f'{finding.agent}: {finding.summary}')}"
        )
        lines += labelled("seen:", finding.detail, "   ")
        lines += labelled("fix: ", finding.fix, "   ")
        if finding.changes_behaviour:
            lines.append("   This could change the agent's behaviour, so run the evals again.")
        lines.append("")
    lines.append(_conclusion(savings))
    return lines + [line for note in savings.notes for line in labelled("note:", note)]


def write_savings_json(run: Run, savings: Savings, path: str | Path) -> None:
    document = {
        **identity_keys(run),
        **cost_keys(savings.cost),
        "dollars": savings.dollars,
        "share": savings.share(savings.dollars),
        "complete": savings.complete,
        "findings": [asdict(finding) | {"share": savings.share(finding.dollars)} for finding in savings.findings],
        "notes": savings.notes,
        "cache_reads": [each._asdict() for each in savings.cache_reads],
    }
    write_document(document, path)


def _amount(finding: Saving, savings: Savings) -> str:
    if finding.dollars is None:
        return "dollars unknown"
    return f"{format_dollars(finding.dollars)} ({_share(savings.share(finding.dollars), savings)})"


def _conclusion(savings: Savings) -> str:
    if not savings.findings:
        return "Nothing to save." if savings.complete else "Found nothing to save in what could be examined."
    changes = counted(len(savings.findings), "change")
    if not savings.dollars:
        return f"{changes} would lower the bill."
    least = "" if savings.complete else "at least "
    share = _share(savings.share(savings.dollars), savings)
    return f"{changes} would save {least}{format_dollars(savings.dollars)}, {share}."


def _share(share: float | None, savings: Savings) -> str:
    percent = "under 1%" if (share or 0) < 0.005 else f"{share:.0%}"
    return f"{percent} of the {'' if savings.cost.complete else 'known '}bill"
