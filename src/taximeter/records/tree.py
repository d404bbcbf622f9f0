"""Recovers the tree from calls alone: which result answers which tool call, and who is whose subagent."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

from taximeter.records.asked_tool import AskedTool, agent_of, without_prompt, words
from taximeter.records.call import COMPACTOR, MAIN, Call, Gap, is_retrieval, revised
from taximeter.records.history import answered_by, is_answer_of, newest_results
from taximeter.records.messages import Message, ToolCall
from taximeter.records.text_results import follow_up, follow_up_after_trimming, may_hold_results, relayed_result
from taximeter.records.written_tools import is_written, with_written_tools

_RECENT_CALLS = 64
# A program that only reads tool calls, and never answers them, would otherwise get slower with each.
_MOST_CAUSES = 256


class TreeBuilder:
    """Places the calls of one trial as they happen: `place` when the request leaves, `add` when the response is in.

    A request that begins a new history while a tool call waits for its result is that tool's subagent.
    """

    def __init__(self) -> None:
        self._calls: dict[str, Call] = {}
        self._order: list[str] = []
        self._recent: deque[str] = deque(maxlen=_RECENT_CALLS)
        self._asked: dict[str, list[AskedTool]] = {}
        self._waiting: list[AskedTool] = []
        self._answered: deque[AskedTool] = deque(maxlen=_RECENT_CALLS)
        """These may have started a subagent in the background."""
        self._left: deque[AskedTool] = deque(maxlen=_RECENT_CALLS)
        """Unanswered when their subagent seemed to be over. It may still be running."""
        self._maybe_run: deque[str] = deque(maxlen=_RECENT_CALLS)
        """The calls whose text the agent may be running, with tools that are not listed."""
        self._first_calls: dict[str, Call] = {}
        """Where each subagent stands that its client gave an id."""
        self._labelled: set[str] = set()

    def place(self, call: Call, *, named: bool = False, agent_id: str | None = None) -> Call:
        """Fill in the call's parent and, unless it is `named`, its agent. Some clients send a subagent's `agent_id`."""
        self._order.append(call.id)
        is_ours_to_place = call.role == "agent" and call.parent_tool_call_id is None
        if is_retrieval(call):
            return self._place_retrieval(call, named) if is_ours_to_place else call
        answered = self.collect_results(call)
        if is_ours_to_place and agent_id:
            call = self._place_by_id(call, named, agent_id)
        elif is_ours_to_place:
            call = self._place_by_history(call, named, answered)
        self._recent.append(call.id)
        return call

    def start_tool(self, tool_call: ToolCall) -> tuple[str | None, str]:
        """The built-in agent is running this tool call. Returns its call's id and its own, as the wire had them."""
        found = [w for w in self._waiting if not w.run_by_us and w.tool_call.name == tool_call.name]
        found = [
            w for w in found if w.tool_call.id in (tool_call.id, "") and w.tool_call.arguments == tool_call.arguments
        ]
        if not found:
            return None, tool_call.id
        found[-1].start()
        return found[-1].call.id, found[-1].tool_call.id

    def add(self, call: Call) -> None:
        call = with_written_tools(call)
        self._keep(call)
        if "tools" in call.gaps or (not call.tool_calls and ("```" in call.text or "</" in call.text)):
            self._maybe_run.append(call.id)

    def call(self, call_id: str) -> Call | None:
        """The finished call, with the tool results seen so far."""
        return self._calls.get(call_id)

    def calls(self) -> list[Call]:
        """The finished calls, in the order in which they began, with the tool results seen so far."""
        return [self._calls[call_id] for call_id in self._order if call_id in self._calls]

    def forget_prompt(self, call_id: str) -> None:
        """Drop an old call's system prompt, messages and offered tools from memory. The caller has saved them."""
        if call := self._calls.get(call_id):
            self._calls[call_id] = without_prompt(call)
        for asked in self._asked.pop(call_id, ()):
            asked.forget_prompt()

    def collect_results(self, call: Call) -> Call | None:
        """Pair the newest tool results in a request with their calls, and return the call that asked."""
        if not (self._waiting or self._left or self._maybe_run) or is_retrieval(call):
            return None
        asker = None
        asked, results = newest_results(call.messages)
        for result in results:
            echo = next((tool_call for tool_call in asked if tool_call.id == result.tool_call_id), None)
            if echo:
                asked.remove(echo)
            found = answered_by(self._waiting, result, echo, call) or answered_by(self._left, result, echo, call)
            if found:
                asker = self._calls[found.call.id]
                self._resolve(found, result)
        return self._collect_text(call) if not results and may_hold_results(call) else asker

    def _keep(self, call: Call) -> None:
        self._calls[call.id] = call
        if call.tool_calls:
            self._asked[call.id] = [AskedTool(call, index) for index in range(len(call.tool_calls))]
            self._waiting.extend(self._asked[call.id])

    def _collect_text(self, call: Call) -> Call | None:
        """The same for a request that has no tool messages, since some agents send results as plain text."""
        waiting = [w for w in (*self._left, *self._waiting[-_RECENT_CALLS:]) if w.may_start_agent]
        for w in reversed(waiting):
            if w.is_handoff and w.call.turn == call.turn and (relayed := relayed_result(w.tool_call, call)):
                self._resolve(w, relayed)
                return self._calls[w.call.id]
        open_ids = dict.fromkeys((*self._maybe_run, *(w.call.id for w in waiting)))
        for read in (follow_up, follow_up_after_trimming):
            for earlier in map(self._calls.__getitem__, reversed(open_ids)):
                if (added := read(earlier, call)) is None:
                    continue
                if earlier.id in self._maybe_run:
                    self._maybe_run.remove(earlier.id)
                if earlier.tool_calls:
                    self._resolve_all([w for w in waiting if w.call.id == earlier.id], added.results(earlier))
                elif added.shows_a_run(earlier):
                    self._calls[earlier.id] = _with_gap(earlier, "tools")
                elif "tools" not in earlier.gaps:
                    return None
                return self._calls[earlier.id]
        return None

    def _resolve_all(self, asked: list[AskedTool], results: list[Message] | None) -> None:
        for each in asked:
            self._resolve(each, results[each.index] if results else None)

    def _resolve(self, asked: AskedTool, result: Message | None) -> None:
        """The tool has returned. With no `result`, what it returned could not be told from the text around it."""
        call = self._calls[asked.call.id]
        if result is None:
            self._calls[call.id] = _with_gap(call, "results")
        else:
            tool_calls = list(call.tool_calls)
            tool_calls[asked.index] = replace(asked.tool_call, result=result.text, is_error=result.is_error)
            gaps = tuple(gap for gap in call.gaps if gap != "results") if is_written(asked.tool_call) else call.gaps
            self._calls[call.id] = revised(call, tool_calls=tuple(tool_calls), gaps=gaps)
            asked.answer(result.text)
        if asked.may_start_agent and not asked.is_handoff:
            self._answered.append(asked)
        if asked in self._left:
            self._left.remove(asked)
        over = [w for w in self._waiting if self._runs_under(w.call, asked)]
        if over and asked.launched:
            over = []
        self._left.extend(over)
        self._waiting = [w for w in self._waiting if w is not asked and w not in over]

    def _runs_under(self, call: Call, asked: AskedTool) -> bool:
        while call.parent_id in self._calls:
            if (call.parent_id, call.parent_tool_call_id) == (asked.call.id, asked.tool_call.id):
                return True
            call = self._calls[call.parent_id]
        return False

    def _place_retrieval(self, call: Call, named: bool) -> Call:
        """An embedding or a rerank hangs under the tool that is running, and belongs to the agent that called it."""
        if not (tool := _likeliest(self._running(call), call)):
            return call
        return _moved(call, call.agent if named else tool.call.agent, tool.call.id, tool.tool_call.id)

    def _place_by_id(self, call: Call, named: bool, agent_id: str) -> Call:
        self._labelled.add(call.id)
        if first := self._first_calls.get(agent_id):
            return _beside(first, call, named)
        task, running = _task_of(call), self._running(call)
        free = [w for w in (*self._answered, *running) if not w.claimed]
        causes = [w for w in free if agent_id in w.result] or [w for w in free if w.gave(task)] or running
        call = _under(cause, call, named) if (cause := _likeliest(causes, call)) else _with_gap(call, "parent")
        self._first_calls[agent_id] = without_prompt(call)
        return call

    def _place_by_history(self, call: Call, named: bool, answered: Call | None) -> Call:
        if earlier := answered or self._continued(call):
            if not answered and (again := self._asked_again(earlier)):
                again.claim()
                return _moved(call, call.agent if named else earlier.agent, again.call.id, again.tool_call.id)
            return _beside(earlier, call, named)
        if call.agent == COMPACTOR:
            return call
        task, cause = _task_of(call), self._cause(call)
        if not (cause and not cause.claimed and cause.gave(task)):
            cause = self._background_cause(call, task) or cause
        if cause and cause.is_handoff:
            return _beside(cause.call, call, named)
        if cause and cause.ends_its_agent and cause.agent_name not in task and (cause.claimed or not cause.gave(task)):
            return _with_gap(call, "parent")  # The code may be over, and this the program's next agent.
        placed = _under(cause, call, named) if cause else call
        return _with_gap(placed, "parent") if not named and self._has_other_cause(call, task, cause) else placed

    def _continued(self, call: Call) -> Call | None:
        """The earlier call whose conversation this request carries on, or sends again."""
        said = next((message for message in reversed(call.messages) if message.role == "assistant"), None)
        previous_response = call.settings.get("previous_response_id")
        for call_id in reversed(self._recent):
            earlier = self._calls.get(call_id)
            if earlier is None or earlier.agent == COMPACTOR or earlier.role != "agent":
                continue
            if previous_response and previous_response == earlier.response_id:
                return earlier
            if earlier.error and (earlier.system, earlier.messages) == (call.system, call.messages):
                return earlier
            if said and earlier.system == call.system and is_answer_of(said, earlier):
                return earlier
        return None

    def _asked_again(self, earlier: Call) -> AskedTool | None:
        """A later call of the tool that `earlier` ran under: some subagents keep their history between tasks."""
        if not (parent := self._calls.get(earlier.parent_id or "")) or earlier.error:
            return None
        names = {tool_call.name for tool_call in parent.tool_calls if tool_call.id == earlier.parent_tool_call_id}
        served = (earlier.parent_id, earlier.parent_tool_call_id)
        if any((w.call.id, w.tool_call.id) == served for w in self._waiting):
            since = earlier.started_at  # its result was never sent, so only a newer request shows that it is over
        else:
            since = parent.started_at
        fresh = (w for w in self._waiting if not w.claimed and w.call.started_at > since)
        return next((w for w in fresh if w.tool_call.name in names), None)

    def _running(self, call: Call) -> list[AskedTool]:
        return [w for w in self._waiting[-_MOST_CAUSES:] if w.may_start_agent and w.call.turn == call.turn]

    def _cause(self, call: Call) -> AskedTool | None:
        """The waiting tool call that most likely started this new history."""
        # A client that labels its subagents would have labelled a call that one of them caused.
        candidates = [w for w in self._running(call) if w.call.id not in self._labelled]
        # The same agent starting over is a new conversation, unless it was handed a new task as its own subagent.
        agent = agent_of(call)
        return _likeliest([w for w in candidates if w.asker != agent] or _handing_on(candidates, call), call)

    def _background_cause(self, call: Call, task: str) -> AskedTool | None:
        """The tool call that was answered at once with word that it had started this very task."""
        given = [w for w in self._answered if not w.claimed and w.gave(task) and w.launched]
        return _likeliest(
            [w for w in given if w.call.messages[:1] != call.messages[:1] or w.asker != agent_of(call)], call
        )

    def _has_other_cause(self, call: Call, task: str, cause: AskedTool | None) -> bool:
        """Whether something that the trace does not show may have started this new history."""
        since = cause.call.started_at if cause else float("-inf")
        for earlier in map(self._calls.__getitem__, self._maybe_run):
            is_running = "tools" in earlier.gaps and earlier.turn == call.turn and earlier.started_at > since
            if is_running and earlier.system != call.system:
                return True
        agent = agent_of(call)
        others = () if cause else (w for w in self._answered if not w.claimed and w.asker != agent)
        return any(w.says_background or w.wrote(task) for w in others)


def with_results(calls: Iterable[Call]) -> list[Call]:
    """Calls that are already placed, with each tool result filled in from the requests that follow."""
    tree, ordered = TreeBuilder(), list(calls)
    for call in ordered:
        tree.collect_results(call)
        tree._keep(call)
    return [tree._calls[call.id] for call in ordered]


def _under(cause: AskedTool, call: Call, named: bool) -> Call:
    cause.claim()
    return _moved(call, call.agent if named else cause.agent_name, cause.call.id, cause.tool_call.id)


def _beside(earlier: Call, call: Call, named: bool) -> Call:
    """The call as the next one of the same agent, whose place is no surer than it was."""
    call = _moved(call, call.agent if named else earlier.agent, earlier.parent_id, earlier.parent_tool_call_id)
    return _with_gap(call, "parent") if "parent" in earlier.gaps else call


def _moved(call: Call, agent: str, parent_id: str | None, tool_call_id: str | None) -> Call:
    if parent_id is None and agent in (MAIN, call.agent):
        return call
    return revised(
        call, agent=agent if parent_id else call.agent, parent_id=parent_id, parent_tool_call_id=tool_call_id
    )


def _with_gap(call: Call, gap: Gap) -> Call:
    return call if gap in call.gaps else revised(call, gaps=(*call.gaps, gap))


def _task_of(call: Call) -> str:
    return "\n".join(message.text for message in call.messages[-3:] if message.role == "user")


def _likeliest(candidates: list[AskedTool], call: Call) -> AskedTool | None:
    if len(candidates) < 2:
        return next(iter(candidates), None)
    task = words([_task_of(call)])
    return max(reversed(candidates), key=lambda w: (w.share_in(task), not w.claimed, w.call.started_at))


def _handing_on(candidates: list[AskedTool], call: Call) -> list[AskedTool]:
    """Those whose arguments are the call's new task, and say nothing else."""
    if not call.messages:
        return []
    task = call.messages[-1].text
    found = [w for w in candidates if task in w.values and w.call.messages != call.messages]
    return [w for w in found if w.share_in(words([task])) == 1]
