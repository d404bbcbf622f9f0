"""Names checks as a suite spells them, for results and for labels that refer to them."""

from collections.abc import Iterable

from taximeter.evals.cases import Check
from taximeter.evals.checks import context, limits, reply, tools
from taximeter.evals.checks.arguments import name_of
from taximeter.evals.checks.judge import Judge
from taximeter.evals.checks.logic import AnyOf, Not
from taximeter.evals.checks.reply_json import ReplyJson
from taximeter.records import decimal_text
from taximeter.redaction import redact

_LONGEST_ARGUMENT = 60


def check_name(check: Check) -> str:
    """Such as `tool_call: calculator`. It depends only on the check, so it is the same on every trial."""
    kind, *values = _spelling(check)
    argument = " ".join(redact(", ".join(filter(None, values))).split())
    if len(argument) > _LONGEST_ARGUMENT:
        argument = f"{argument[: _LONGEST_ARGUMENT - 3].rstrip()}..."
    return f"{kind}: {argument}" if argument else kind


def unique_names(checks: Iterable[Check]) -> list[str]:
    """A name that is taken gets a number: `tool_call: search (2)`."""
    names: dict[str, None] = {}
    for name in map(check_name, checks):
        candidate, number = name, 1
        while candidate in names:
            number += 1
            candidate = f"{name} ({number})"
        names[candidate] = None
    return list(names)


def _spelling(check: object) -> list[str]:  # noqa: C901 (a flat table)
    """The check's key in a suite, and then its main argument."""
    match check:
        case tools.ToolCalled(want):
            return ["tool_call", want.name or ""]
        case tools.ToolCalls(wants):
            return ["tool_calls", *(want.name or "any tool" for want in wants)]
        case tools.ToolOrder(wants):
            return ["tool_order", *(want.name or "any tool" for want in wants)]
        case tools.NoToolCalls(names):
            return ["no_tool_calls", *(names or ())]
        case tools.NoToolErrors():
            return ["no_tool_errors"]
        case tools.NoRepeatedCalls():
            return ["no_repeated_calls"]
        case reply.ReplyContains(texts):
            return ["reply_contains", *texts]
        case reply.ReplyLacks(texts):
            return ["reply_lacks", *texts]
        case reply.ReplyMatches(pattern):
            return ["reply_matches", pattern.pattern]
        case reply.ReplyNumber(value):
            return ["reply_number", f"{value:f}"]
        case ReplyJson():
            return ["reply_json"]
        case limits.MaxCost(dollars):
            return ["max_cost", decimal_text(dollars)]
        case limits.MaxCalls(calls):
            return ["max_calls", str(calls)]
        case limits.MaxTokens(tokens):
            return ["max_tokens", str(tokens)]
        case limits.MaxSeconds(seconds):
            return ["max_seconds", decimal_text(seconds)]
        case limits.MinCacheShare(share):
            return ["min_cache_share", decimal_text(share)]
        case context.Compaction():
            return ["compaction"]
        case context.NotInContext(text):
            return ["not_in_context", text]
        case Judge(criterion):
            return ["judge", criterion]
        case AnyOf(parts):
            return ["any_of", *map(check_name, parts)]
        case Not(parts):
            return ["not", *map(check_name, parts)]
    return ["python", name_of(check)]
