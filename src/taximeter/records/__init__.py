"""The data that every other part passes around."""

from taximeter.records.call import COMPACTOR, JUDGE, MAIN, Call
from taximeter.records.cost import Cost, decimal_text, format_dollars
from taximeter.records.messages import Attachment, Message, ToolCall, ToolSpec
from taximeter.records.protocols import Place, Receipt, Session, Sink
from taximeter.records.run import Before, CaseResult, Run, RunKind, RunSummary, Stop
from taximeter.records.trace import DeferredTrace, Trace, json_default
from taximeter.records.trial import Complaint, Trial, TurnLog, Verdict

__all__ = [
    "COMPACTOR",
    "JUDGE",
    "MAIN",
    "Attachment",
    "Before",
    "Call",
    "CaseResult",
    "Complaint",
    "Cost",
    "DeferredTrace",
    "Message",
    "Place",
    "Receipt",
    "Run",
    "RunKind",
    "RunSummary",
    "Session",
    "Sink",
    "Stop",
    "ToolCall",
    "ToolSpec",
    "Trace",
    "Trial",
    "TurnLog",
    "Verdict",
    "decimal_text",
    "format_dollars",
    "json_default",
]
