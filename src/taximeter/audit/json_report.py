"""The `--json` report of an audit."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taximeter.records import Run
from taximeter.report.json_report import cost_keys, identity_keys, write_document

if TYPE_CHECKING:
    from taximeter.audit.findings import SabotageResult
    from taximeter.audit.planning import AuditPlan


def write_audit_json(run: Run, plan: "AuditPlan", findings: Sequence["SabotageResult"], path: str | Path) -> None:
    report = {
        "verdict": run.verdict,
        **cost_keys(run.cost),
        **identity_keys(run),
        "stop": run.stop and asdict(run.stop),
        "sabotages": [_finding(finding) for finding in findings],
        "unexercised_tools": plan.unexercised,
        "unaudited_tools": plan.unaudited,
        "not_auditable": [asdict(each) for each in plan.left_out],
        "warnings": plan.warnings,
    }
    write_document(report, path)


def _finding(finding: "SabotageResult") -> dict[str, Any]:
    advice = finding.advice
    return {
        **asdict(finding.sabotage),
        "outcome": finding.outcome,
        "reason": finding.reason,
        "crashed": finding.crashed,
        "suggestion": advice
        and {"case": advice.case, "yaml": advice.yaml, "python": advice.python, "proven": advice.proven},
        "trials": [
            {
                "case": probe.witness.case.name,
                "stored_as": probe.trial.case,
                "verdict": probe.trial.verdict,
                "outcome": probe.outcome,
                "reason": probe.reason,
                **cost_keys(probe.trial.cost),
            }
            for probe in finding.probes
        ],
    }
