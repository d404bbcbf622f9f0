"""The one place that withholds a verdict because the trace lacks what the verdict rests on.

A check states its `Need` with each answer, since the need depends on the answer. "It never called refund" needs every
tool call, and "it called refund" needs nothing more than the call that was seen.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from enum import Flag, auto
from typing import Any, NamedTuple

from taximeter.errors import NoVerdictError
from taximeter.evals.checks.trial_trace import TimedTrace, steps_of, visible_calls
from taximeter.records import Call, Trace
from taximeter.records.call import UNSEEN, is_retrieval, is_unread
from taximeter.records.trial import NOT_EXPORTED, NOT_KEPT
from taximeter.redaction import REDACTED
from taximeter.wire.apis.registry import APIS
from taximeter.wire.lenient_json import field_at
from taximeter.wording import counted, listed


class Need(Flag):
    """What a trace must hold in full for an answer to be certain."""

    NOTHING = 0
    CALLS = auto()
    """Every model call that was made."""
    COST = auto()
    COST_BOUND = auto()
    """Each call's price, or else the most that it can have been."""
    TOKENS = auto()
    INPUT_TOKENS = auto()
    TOOLS = auto()
    """The name of every tool that was called, and whatever else a response decided, such as a compaction."""
    ARGUMENTS = auto()
    RESULTS = auto()
    REQUESTS = auto()
    """Everything that each model was sent."""
    AGENTS = auto()
    """Which agent made each call."""
    WORDS = auto()
    """What the models wrote."""
    REPLY = auto()
    """The agent's reply, as it gave it."""
    CONTENT = CALLS | TOOLS | ARGUMENTS | RESULTS | REQUESTS | WORDS


_OF_CALLS = ~Need.REPLY
_OF_A_RESPONSE = Need.TOOLS | Need.ARGUMENTS | Need.RESULTS | Need.WORDS
REDACTION_MARK = re.compile("|".join(map(re.escape, (REDACTED, NOT_KEPT, NOT_EXPORTED))), re.IGNORECASE)
"""What stands for a key that was cut out, or for a text that a no-text store or an export left out."""
# These endpoints take no tools and hold no conversation, whether or not taximeter reads them.
_MEDIA_PATH = re.compile(r"/(audio|images|videos|moderations|embeddings|rerank)(/|$)")
_CHOICES_FIELDS = {path for api in APIS.values() for path in api.choices_fields}
# A provider adds start and end marks to a text that it embeds, and may name the task.
_TOKENS_AROUND_A_TEXT = 16


class MissingEvidenceError(NoVerdictError):
    """The check worked, but a fuller trace could overturn its answer. Another part of an `any_of` may still hold."""


class _Shortfall(NamedTuple):
    lacks: Need
    cause: str
    """Fits "..., but CAUSE", with `{}` where the calls are named."""


def lacking(
    needs: Need, trace: Trace, reply: str, *, agent: str | None = None, tools: Collection[str] | None = None
) -> str | None:
    """What the trace lacks of `needs`, in words, or None if it lacks nothing.

    `agent` and `tools` narrow the question to one agent's calls and to the arguments of those tools.
    """
    if needs is Need.NOTHING:
        return None
    trace = TimedTrace.of(trace)
    if Need.REPLY in needs and (cause := _reply_shortfall(trace, reply)):
        return cause
    if not needs & _OF_CALLS:
        return None
    if not trace.traced:
        return "the agent ran where its model calls cannot be seen"
    calls = visible_calls(trace)
    affected: dict[str, list[Call]] = {}
    for position, call in enumerate(calls):
        if agent in (None, call.agent) or call.api == UNSEEN or "parent" in call.gaps:
            for shortfall in (*_of_usage(call), *_of_content(calls, position), *_of_redaction(call, trace, tools)):
                if shortfall.lacks & needs:
                    affected.setdefault(shortfall.cause, []).append(call)
                    break
    return " and ".join(cause.format(_named(calls)) for cause, calls in affected.items()) or None


def may_have_acted(calls: Trace) -> bool:
    """Whether these calls used a tool, or may have used one that the trace does not show."""
    return bool(calls.tool_calls or not all(call.complete for call in calls) or lacking(Need.TOOLS, calls, ""))


def is_redacted(value: Any) -> bool:
    """Whether text, or JSON data, holds a mark in place of what was said."""
    if isinstance(value, dict):
        return any(map(is_redacted, value.items()))
    if isinstance(value, list | tuple):
        return any(map(is_redacted, value))
    return isinstance(value, str) and "[" in value and REDACTION_MARK.search(value) is not None


def most_cost(call: Call) -> Decimal | None:
    """The most that an embedding with no token count can have cost, since no token is shorter than a byte."""
    uncounted = call.api == "embeddings" and call.complete and call.cost is None and call.input_tokens is None
    if not (uncounted and call.messages and "input" in call.rates) or "request" in call.gaps:
        return None
    if any(message.attachments or is_redacted(message.text) for message in call.messages):
        return None
    tokens = sum(len(message.text.encode(errors="replace")) + _TOKENS_AROUND_A_TEXT for message in call.messages)
    return tokens * call.rates["input"] / 1_000_000


def asks_for_several_choices(call: Call) -> bool:
    """The trace has only the first of them, and the agent may act on another."""
    return any(field_at(call.settings, path) not in (None, 1) for path in _CHOICES_FIELDS)


def _reply_shortfall(trace: TimedTrace, reply: str) -> str | None:
    steps = steps_of(trace)
    last = steps[-1] if steps else Call(api="manual")
    if reply == NOT_KEPT:
        return "the reply was not kept"
    marked = is_redacted(reply) and (trace.stored or any(map(_may_be_redacted, steps)))
    if marked or ("redacted" in last.gaps and is_redacted(last.text)):
        return f"part of the reply was saved as {REDACTED}, so what it said is not known"
    # A reply that was worked out from the calls is only as good as the last of them.
    derived = trace.stored and (not trace.turns or any(reply == step.text for step in steps))
    if "reply" in last.gaps and (derived or not reply.strip()):
        return "the reply was not kept"
    if derived and (_is_unread_chat(last) or (_is_cut(last) and not trace.turns)):
        return "the last response was not read in full"
    return None


def _of_usage(call: Call) -> Iterator[_Shortfall]:
    if call.api == UNSEEN:
        yield _Shortfall(_OF_CALLS & ~Need.AGENTS, "{} went by a route that taximeter cannot see")
    if call.cost is None or not call.complete:
        lacks = Need.COST if most_cost(call) is not None else Need.COST | Need.COST_BOUND
        yield _Shortfall(lacks, "there is no full price for {}")
    if is_retrieval(call):
        # A rerank is often billed by the search, and has no tokens to report.
        if call.input_tokens is None and call.cost is None:
            yield _Shortfall(Need.TOKENS, "there is no full token count for {}")
    elif call.input_tokens is None:
        yield _Shortfall(Need.TOKENS | Need.INPUT_TOKENS, "there is no full token count for {}")
    elif call.output_tokens is None or not call.complete:
        yield _Shortfall(Need.TOKENS, "there is no full token count for {}")


def _of_content(calls: Sequence[Call], position: int) -> Iterator[_Shortfall]:
    call = calls[position]
    if is_retrieval(call):
        return
    if _is_unread_chat(call):
        yield _Shortfall(_OF_A_RESPONSE | Need.REQUESTS, "taximeter could not read {}")
    if _is_cut(call) and not _was_replaced(call, calls[position + 1 :]):
        yield _Shortfall(_OF_A_RESPONSE, "the response to {} was cut or lost")
    if call.api == "responses" and call.raw_stop_reason in ("queued", "in_progress") and call.complete:
        yield _Shortfall(_OF_A_RESPONSE, "the answer to {} came in the background, where taximeter does not read it")
    if call.offered_tools and asks_for_several_choices(call):
        yield _Shortfall(_OF_A_RESPONSE & ~Need.WORDS, "only the first of several choices was read for {}")
    if "request" in call.gaps:
        # A tool's result is only ever seen in the request that follows it.
        earlier = (asked for other in calls[:position] for asked in other.tool_calls)
        results = Need.RESULTS if any(asked.result is None for asked in earlier) else Need.NOTHING
        yield _Shortfall(Need.REQUESTS | results, "there is no recorded request for {}")
    if "reply" in call.gaps:
        # The tools' names may outlive the text, and a response that ended its turn called none.
        if call.tool_calls or call.provider_tool_calls:
            yield _Shortfall(_OF_A_RESPONSE & ~Need.TOOLS, "the response to {} was not kept")
        lacks = Need.WORDS if call.tool_calls or call.stop_reason == "end_turn" else _OF_A_RESPONSE
        yield _Shortfall(lacks, "the response to {} was not kept")
    if "tools" in call.gaps:
        yield _Shortfall(_OF_A_RESPONSE & ~Need.WORDS, "{} may have used tools that the trace does not list")
    if "results" in call.gaps:
        yield _Shortfall(Need.RESULTS, "the tools' results are not known for {}")
    if "parent" in call.gaps:
        yield _Shortfall(Need.AGENTS, "it is not known which agent made {}")


def _of_redaction(call: Call, trace: TimedTrace, tools: Collection[str] | None) -> Iterator[_Shortfall]:
    if is_retrieval(call) or not (trace.stored or _may_be_redacted(call)):
        return
    cause = f"text was saved as {REDACTED} in {{}}"
    asked = (*call.provider_tool_calls, *call.tool_calls)
    if is_redacted(call.text):
        yield _Shortfall(Need.WORDS, cause)
    if any(is_redacted(each.arguments) for each in asked if tools is None or each.name in tools):
        yield _Shortfall(Need.ARGUMENTS, cause)
    sent = [(message.text, [each.arguments for each in message.tool_calls]) for message in call.messages]
    offered = [(tool.description, tool.parameters) for tool in call.offered_tools]
    if is_redacted([call.system, sent, offered, [each.result for each in asked]]):
        yield _Shortfall(Need.REQUESTS, cause)


def _may_be_redacted(call: Call) -> bool:
    """Cassettes and stores from before `gaps` have only the mark. A live model that writes it is taken at its word."""
    return "redacted" in call.gaps or call.replayed


def _is_unread_chat(call: Call) -> bool:
    # A Call that a user builds to try a check has no `api`, but has been filled in.
    filled_in = not call.api and call.complete
    return is_unread(call) and not filled_in and not _MEDIA_PATH.search(call.api)


def _is_cut(call: Call) -> bool:
    """A stream that is left after its stop reason lacks only its usage."""
    return not call.complete and call.stop_reason is None and not _MEDIA_PATH.search(call.api)


def _was_replaced(call: Call, later: Sequence[Call]) -> bool:
    """The agent asked again, so it did not act on what is missing. The provider may have, if it had tools to run."""
    if "mcp_servers" in call.settings or any(not tool.parameters for tool in call.offered_tools):
        return False
    again = (other for other in later if (other.system, other.messages) == (call.system, call.messages))
    return any(not _is_cut(other) and not other.provider_tool_calls for other in again)


def _named(calls: Sequence[Call]) -> str:
    models = listed(list(dict.fromkeys(repr(call.model or call.provider or call.api) for call in calls)))
    return f"{counted(len(calls), 'call')} to {models}"
