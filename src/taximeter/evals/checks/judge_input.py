"""The conversation as a judge reads it: the same text for the same behaviour, so that it can be replayed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any

from taximeter.evals.checks.base import as_json
from taximeter.evals.checks.trial_trace import TimedTrace, compactor_calls, steps_of
from taximeter.records import Call, CallTree, Message, ToolCall, Trace, TurnLog
from taximeter.records.call import is_unread

Event = dict[str, Any]

_UNTRACED = {"note": "Only the messages were recorded. What the assistant did between them is not known."}


def conversation(trace: Trace, reply: str) -> list[Event]:
    """What the user said, the tools that were used, what the assistant answered, and last its final reply."""
    trace = TimedTrace.of(trace)
    events = list(_Transcriber(trace, reply).events())
    if events and events[-1] == {"assistant": reply}:
        events.pop()
    return [*([] if trace.traced else [_UNTRACED]), *events, {"final_reply": reply}]


def framed(events: Iterable[Event]) -> str:
    """One JSON object a line. No `<` or line break is left in a value, so none can close the frame or fake a line."""
    lines = "\n".join(map(as_json, events))
    for character in "<\x85\u2028\u2029":
        lines = lines.replace(character, f"\\u{ord(character):04x}")
    return lines.encode(errors="backslashreplace").decode()


class _Transcriber:
    """Writes out one trace, once.

    While the agent holds one conversation with one model, the calls tell it best. When a turn has more, such as a
    router or a guardrail, their messages are not the user's or the assistant's, so the trial's own turns are used.
    """

    def __init__(self, trace: TimedTrace, reply: str) -> None:
        self._trace, self._reply = trace, reply
        steps = steps_of(trace)
        compactions = {call.id for call in compactor_calls(steps)}
        calls = [c for c in steps if c.id not in compactions and c.status is not None and not _says_nothing(c)]
        self._tree = CallTree(calls)
        self._by_turn: dict[int, list[Call]] = defaultdict(list)
        for call in self._tree.top:
            self._by_turn[call.turn].append(call)
        self._logs = dict(enumerate(trace.turns, 1))
        self._previous: Call | None = None
        self._unsaid: list[TurnLog] = []
        """Turns before the first call that is written out, whose history may or may not hold them."""

    def events(self) -> Iterator[Event]:
        begun = False
        for number in sorted(self._logs.keys() | self._by_turn.keys()):
            log, calls = self._logs.get(number), self._by_turn[number]
            if log and not calls and not begun:
                self._unsaid.append(log)
                continue
            main = self._main_thread(calls, log)
            if not begun:
                yield from self._opening(main[0] if main else None)
            yield from self._as_called(calls, main, begun=begun) if main else self._as_logged(calls, log)
            begun = True
        if not begun:
            yield from self._opening(None)

    def _opening(self, first: Call | None) -> Iterator[Event]:
        """The turns before the first call, unless its own history tells them."""
        told = first and (self._trace.turn or any(message.role == "assistant" for message in first.messages))
        for log in () if told else self._unsaid:
            yield from self._as_logged((), log)

    def _main_thread(self, calls: Sequence[Call], log: TurnLog | None) -> Sequence[Call]:
        """The calls whose messages are the conversation with the user. There may be none."""
        if log and any({"request", "reply"}.intersection(call.gaps) for call in calls):
            return ()
        threads = _threads(calls, by_agent=log is None)
        if len(threads) <= 1:
            return calls
        reply = ((log.reply if log else self._reply) or "").strip()
        answering = [thread for thread in threads if thread[-1].text.strip() == reply]
        if log is None:
            return (answering or threads)[-1]
        return next((thread for thread in answering if _talks_to_the_user(thread, log.prompt)), ())

    def _as_called(self, calls: Sequence[Call], main: Sequence[Call], *, begun: bool) -> Iterator[Event]:
        in_main, waiting = {call.id for call in main}, list[Event]()
        for call in calls:
            if call.id in in_main:
                previous, self._previous = self._previous, call
                if previous is None and not begun:
                    yield from _history(call.messages)
                elif previous is None or (call.turn, call.messages) != (previous.turn, previous.messages):
                    yield from ({"user": text} for text in _newest_prompts(call))
                yield from (*waiting, *map(_tool_use, call.provider_tool_calls))
                waiting.clear()
                if call.text:
                    yield {"assistant": call.text}
                yield from self._tool_uses(call)
            else:
                waiting += self._all_tool_uses(call)
        yield from waiting

    def _as_logged(self, calls: Sequence[Call], log: TurnLog | None) -> Iterator[Event]:
        if log and log.prompt:
            yield {"user": log.prompt}
        for call in calls:
            yield from self._all_tool_uses(call)
        if log and log.reply:
            yield {"assistant": log.reply}

    def _all_tool_uses(self, call: Call) -> list[Event]:
        return [*map(_tool_use, call.provider_tool_calls), *self._tool_uses(call)]

    def _tool_uses(self, call: Call) -> Iterator[Event]:
        # Under the tool that started them, because parallel subagents run in no fixed order.
        for tool_call, inner in self._tree.tools(call):
            yield _tool_use(tool_call, [step for inner_call in inner for step in self._all_tool_uses(inner_call)])


def _tool_use(tool_call: ToolCall, subagent_steps: Sequence[Event] = ()) -> Event:
    event: Event = {"tool": tool_call.name, "arguments": tool_call.arguments}
    if subagent_steps:
        event["subagent_steps"] = subagent_steps
    return {**event, "error" if tool_call.is_error else "result": tool_call.result}


def _says_nothing(call: Call) -> bool:
    return is_unread(call) and not (call.messages or call.text or call.tool_calls or call.provider_tool_calls)


def _threads(calls: Sequence[Call], *, by_agent: bool) -> list[list[Call]]:
    """The calls, grouped by the conversation that each carries on."""
    threads: list[list[Call]] = []
    for call in calls:
        carried_on = (thread for thread in reversed(threads) if _carries_on(call, thread[-1]))
        # With no turns to go by, all that one agent said is one conversation, even if it keeps no history.
        same_agent = (thread for thread in reversed(threads) if by_agent and thread[-1].system == call.system)
        if thread := next(carried_on, None) or next(same_agent, None):
            thread.append(call)
        else:
            threads.append([call])
    return threads


def _carries_on(call: Call, earlier: Call) -> bool:
    if (call.system, call.messages) == (earlier.system, earlier.messages):
        return True
    if earlier.response_id and call.settings.get("previous_response_id") == earlier.response_id:
        return True
    if earlier.tool_calls:
        # Its results come back, or at least the same agent goes on, as it does after a compaction.
        results = {message.tool_call_id for message in call.messages if message.role == "tool"}
        same_agent = (call.system, call.offered_tools) == (earlier.system, earlier.offered_tools)
        return same_agent or any(tool_call.id in results for tool_call in earlier.tool_calls)
    said = next((message for message in reversed(call.messages) if message.role == "assistant"), None)
    if said and said.text.strip() and earlier.text.strip() in said.text:
        return True
    return call.system == earlier.system and call.messages[: len(earlier.messages)] == earlier.messages


def _talks_to_the_user(thread: Sequence[Call], prompt: str) -> bool:
    """It was sent the prompt as it is, or holds an exchange of its own. A rewriter does neither."""
    prompts = list(dict.fromkeys(text for call in thread for text in _newest_prompts(call)))
    return prompt in prompts or len({call.messages[-1].text for call in thread if _newest_prompts(call)}) > 1


def _newest_prompts(call: Call) -> list[str]:
    unanswered = list(takewhile(lambda message: message.role != "assistant", reversed(call.messages)))
    return [message.text for message in reversed(unanswered) if message.role == "user"]


def _history(messages: Sequence[Message]) -> Iterator[Event]:
    for message in messages:
        if message.text and message.role != "system":
            yield {"tool_result" if message.role == "tool" else message.role: message.text}
        yield from ({"tool": tool_call.name, "arguments": tool_call.arguments} for tool_call in message.tool_calls)
