"""A priced trace of every model call an LLM agent makes, and evals that read it.

The names in `__all__` are the public interface; every module below this one is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from taximeter.agent.loop import Agent
    from taximeter.agent.mcp import mcp_tools
    from taximeter.agent.search import knowledge
    from taximeter.api.asserting import assert_case, assert_case_async
    from taximeter.api.evaluating import evaluate, evaluate_async, run_evals
    from taximeter.errors import AgentError, NoVerdictError, TaximeterError, UsageError
    from taximeter.evals.cases import Case, Turn
    from taximeter.evals.checks.context import expect_compaction, expect_not_in_context
    from taximeter.evals.checks.judge import expect_judge
    from taximeter.evals.checks.limits import (
        expect_max_calls,
        expect_max_cost,
        expect_max_seconds,
        expect_max_tokens,
        expect_min_cache_share,
    )
    from taximeter.evals.checks.logic import expect_any_of, expect_not
    from taximeter.evals.checks.reply import (
        expect_reply_contains,
        expect_reply_lacks,
        expect_reply_matches,
        expect_reply_number,
    )
    from taximeter.evals.checks.reply_json import expect_reply_json
    from taximeter.evals.checks.tools import (
        expect_no_repeated_calls,
        expect_no_tool_calls,
        expect_no_tool_errors,
        expect_tool_call,
        expect_tool_calls,
        expect_tool_order,
    )
    from taximeter.metering.blocks import meter, record_call
    from taximeter.models.scripted import ScriptedModel
    from taximeter.records import Call, CaseResult, Cost, Message, Run, ToolCall, Trace, Trial

__all__ = [
    "Agent",
    "AgentError",
    "Call",
    "Case",
    "CaseResult",
    "Cost",
    "Message",
    "NoVerdictError",
    "Run",
    "ScriptedModel",
    "TaximeterError",
    "ToolCall",
    "Trace",
    "Trial",
    "Turn",
    "UsageError",
    "assert_case",
    "assert_case_async",
    "evaluate",
    "evaluate_async",
    "expect_any_of",
    "expect_compaction",
    "expect_judge",
    "expect_max_calls",
    "expect_max_cost",
    "expect_max_seconds",
    "expect_max_tokens",
    "expect_min_cache_share",
    "expect_no_repeated_calls",
    "expect_no_tool_calls",
    "expect_no_tool_errors",
    "expect_not",
    "expect_not_in_context",
    "expect_reply_contains",
    "expect_reply_json",
    "expect_reply_lacks",
    "expect_reply_matches",
    "expect_reply_number",
    "expect_tool_call",
    "expect_tool_calls",
    "expect_tool_order",
    "knowledge",
    "mcp_tools",
    "meter",
    "record_call",
    "run_evals",
]

# Loaded on first use, so that importing taximeter costs next to nothing.
_HOMES = {
    "agent.loop": ["Agent"],
    "agent.mcp": ["mcp_tools"],
    "agent.search": ["knowledge"],
    "api.asserting": ["assert_case", "assert_case_async"],
    "api.evaluating": ["evaluate", "evaluate_async", "run_evals"],
    "errors": ["AgentError", "NoVerdictError", "TaximeterError", "UsageError"],
    "evals.cases": ["Case", "Turn"],
    "evals.checks.context": ["expect_compaction", "expect_not_in_context"],
    "evals.checks.judge": ["expect_judge"],
    "evals.checks.limits": [
        "expect_max_calls",
        "expect_max_cost",
        "expect_max_seconds",
        "expect_max_tokens",
        "expect_min_cache_share",
    ],
    "evals.checks.logic": ["expect_any_of", "expect_not"],
    "evals.checks.reply": [
        "expect_reply_contains",
        "expect_reply_lacks",
        "expect_reply_matches",
        "expect_reply_number",
    ],
    "evals.checks.reply_json": ["expect_reply_json"],
    "evals.checks.tools": [
        "expect_no_repeated_calls",
        "expect_no_tool_calls",
        "expect_no_tool_errors",
        "expect_tool_call",
        "expect_tool_calls",
        "expect_tool_order",
    ],
    "metering.blocks": ["meter", "record_call"],
    "models.scripted": ["ScriptedModel"],
    "records": ["Call", "CaseResult", "Cost", "Message", "Run", "ToolCall", "Trace", "Trial"],
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = value = getattr(import_module(f"taximeter.{home}"), name)
                return value
        raise AttributeError(f"module 'taximeter' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
