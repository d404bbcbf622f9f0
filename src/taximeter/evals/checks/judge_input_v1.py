"""The conversation as cassettes of format 1 hold it in a judge's request. It is kept only so that they still replay."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from taximeter.evals.checks.judge_input import Event, framed
from taximeter.metering.scope import owner
from taximeter.records import COMPACTOR, Call, CallTree, Trace


def as_recorded(question: str, block: str, trace: Trace, reply: str) -> str:
    """The question with its `block` of conversation in the old form, if that is the form which a replay has.

    The two differ where a turn has a second model, tools that the provider ran, or no call at all.
    """
    scope = owner()
    if not (scope and scope.meter.replaying and (recording := scope.meter.recording)):
        return question
    tree = CallTree([call for call in trace if call.agent != COMPACTOR and call.status is not None])
    events = list(_events(tree))
    if events and events[-1] == {"assistant": reply}:
        events.pop()
    old = question.replace(block, framed([*events, {"final_reply": reply}]), 1)

    def masked(text: str) -> str:
        for pattern in recording.ignore:
            text = pattern.sub("", text)
        return text

    recorded = (text for entry in recording.unplayed for text in _texts(entry.request) if "<conversation>" in text)
    return old if old != question and masked(old) in map(masked, recorded) else question


def _events(tree: CallTree) -> Iterator[Event]:
    previous: Call | None = None
    for call in tree.top:
        if previous is None:
            for message in call.messages:
                if message.text and message.role != "system":
                    yield {"tool_result" if message.role == "tool" else message.role: message.text}
                yield from ({"tool": each.name, "arguments": each.arguments} for each in message.tool_calls)
        elif call.messages != previous.messages:
            unanswered = list(takewhile(lambda message: message.role != "assistant", reversed(call.messages)))
            yield from ({"user": message.text} for message in reversed(unanswered) if message.role == "user")
        if call.text:
            yield {"assistant": call.text}
        yield from _tool_uses(tree, [call])
        previous = call


def _tool_uses(tree: CallTree, calls: Sequence[Call]) -> Iterator[Event]:
    for call in calls:
        for tool_call, inner in tree.tools(call):
            event: Event = {"tool": tool_call.name, "arguments": tool_call.arguments}
            if steps := list(_tool_uses(tree, inner)):
                event["subagent_steps"] = steps
            yield {**event, "error" if tool_call.is_error else "result": tool_call.result}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
