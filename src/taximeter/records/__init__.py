"""The data that every other part passes around."""

from taximeter.records.call import COMPACTOR, JUDGE, MAIN, USER, Call, CallRole
from taximeter.records.call_tree import CallTree
from taximeter.records.cost import Cost, decimal_text, format_dollars
from taximeter.records.messages import Attachment, CacheBreakpoint, Message, ToolCall, ToolSpec
from taximeter.records.protocols import SavedResponse, Sink, TrialId
from taximeter.records.run import AuditFinding, Before, CaseResult, Run, RunKind, RunSummary, Stop
from taximeter.records.trace import DeferredTrace, Trace, json_default
from taximeter.records.trial import CheckResult, Complaint, Trial, TurnLog, Verdict

__all__ = [
    "COMPACTOR",
    "JUDGE",
    "MAIN",
    "USER",
    "Attachment",
    "AuditFinding",
    "Before",
    "CacheBreakpoint",
    "Call",
    "CallRole",
    "CallTree",
    "CaseResult",
    "CheckResult",
    "Complaint",
    "Cost",
    "DeferredTrace",
    "Message",
    "Run",
    "RunKind",
    "RunSummary",
    "SavedResponse",
    "Sink",
    "Stop",
    "ToolCall",
    "ToolSpec",
    "Trace",
    "Trial",
    "TrialId",
    "TurnLog",
    "Verdict",
    "decimal_text",
    "format_dollars",
    "json_default",
]
