import itertools

from taximeter import Call, Message, ToolCall
from taximeter.records.tree import TreeBuilder

_clock = itertools.count()


class Wire:
    """Agents that say nothing about who they are, as on the wire."""

    def __init__(self):
        self.tree = TreeBuilder()

    def call(self, system, history, *tool_calls, text="", **fields):
        """Appends the answer to `history`, as an agent would."""
        call = Call(
            system=system, messages=tuple(history), tool_calls=tool_calls, text=text, started_at=next(_clock), **fields
        )
        placed = self.tree.place(call)
        self.tree.add(placed)
        history.append(Message("assistant", text, tool_calls))
        return placed


def user(text):
    return [Message("user", text)]


def result(call_id, text, is_error=False):
    return Message("tool", text, tool_call_id=call_id, is_error=is_error)


def test_a_new_history_under_a_waiting_tool_call_is_its_subagent_at_any_depth():
    wire, main, child = Wire(), user("who?"), user("find the founder")
    parent = wire.call("main", main, ToolCall("research", {"q": "find the founder"}, "a"))
    middle = wire.call("researcher", child, ToolCall("archive", {"q": "old papers"}, "b"))
    deepest = wire.call("archivist", user("old papers"), text="found")
    child.append(result("b", "found"))
    wire.call("researcher", child, text="Okonkwo")
    main.append(result("a", "Okonkwo"))
    wire.call("main", main, text="Okonkwo")
    assert [call.agent for call in wire.tree.calls()] == ["main", "research", "archive", "research", "main"]
    assert (middle.parent_id, deepest.parent_id) == (parent.id, middle.id)
    assert wire.tree.calls()[0].tool_calls[0].result == "Okonkwo"


def test_parallel_subagents_go_under_the_call_whose_task_they_were_given():
    wire = Wire()
    asks = [ToolCall("research", {"q": "history of Paris"}, "a"), ToolCall("research", {"q": "rivers in Peru"}, "b")]
    wire.call("main", user("both"), *asks)
    second = wire.call("researcher", user("rivers in Peru"), ToolCall("search", {"q": "rivers in Peru"}, "c"))
    first = wire.call("researcher", user("history of Paris"), text="old")
    assert (first.parent_tool_call_id, second.parent_tool_call_id) == ("a", "b")


def test_a_handoff_changes_the_system_prompt_but_is_no_subagent():
    wire, history = Wire(), user("refund")
    wire.call("triage", history, ToolCall("transfer", {}, "a"))
    history.append(result("a", "ok"))
    assert wire.call("billing", history, text="done").parent_id is None


def test_structured_output_that_nobody_answers_starts_no_subagent():
    wire = Wire()
    wire.call("one", user("x"), ToolCall("final_result", {"value": "some text"}, "a"))
    wire.call(
        "two",
        user("y"),
        ToolCall("extract", {"value": "some text"}, "b"),
        settings={"tool_choice": {"name": "extract"}},
    )
    assert wire.call("three", user("some text"), text="z").agent == "main"


def test_the_same_agent_starting_over_is_no_subagent():
    wire = Wire()
    wire.call("main", user("first question"), ToolCall("search", {"q": "first"}, "a"))
    assert wire.call("main", user("another question"), text="ok").agent == "main"


def test_repeated_ids_pair_with_the_nearest_call_and_errors_are_kept():
    wire, history = Wire(), user("go")
    for text, failed in (("boom", True), ("fine", False)):
        wire.call("main", history, ToolCall("search", {}, "same"))
        history.append(result("same", text, failed))
    wire.call("main", history, text="done")
    seen = [(tool.result, tool.is_error) for call in wire.tree.calls() for tool in call.tool_calls]
    assert seen == [("boom", True), ("fine", False)]


def test_a_history_kept_on_the_server_is_followed_by_its_ids():
    wire = Wire()
    wire.call("main", user("go"), ToolCall("search", {}, "a"), response_id="r1")
    later = wire.call("main", [result("a", "hit")], text="done", settings={"previous_response_id": "r1"})
    assert (later.agent, wire.tree.calls()[0].tool_calls[0].result) == ("main", "hit")


def test_a_subagent_that_keeps_its_history_goes_under_each_call_in_turn():
    wire, main, child = Wire(), user("twice"), []
    for call_id in "ab":
        parent = wire.call("main", main, ToolCall("research", {"q": f"task {call_id}"}, call_id))
        child += user(f"task {call_id}")
        assert wire.call("researcher", child, text=f"answer {call_id}").parent_id == parent.id
        main.append(result(call_id, "ok"))


def test_an_agent_that_hands_itself_a_task_is_its_own_subagent():
    wire = Wire()
    parent = wire.call("main", user("plan a trip"), ToolCall("delegate", {"task": "find flights"}, "a"))
    wire.call("main", user("another question"), ToolCall("search", {"q": "flights"}, "b"))
    child = wire.call("main", user("find flights"), text="ok")
    assert (child.agent, child.parent_id) == ("delegate", parent.id)


def test_a_result_is_paired_however_many_tool_calls_were_left_unanswered_since():
    wire, first = Wire(), user("first")
    wire.call("main", first, ToolCall("search", {}, "first"))
    wire.call("main", user("many"), *(ToolCall("label", {"n": n}, str(n)) for n in range(1500)))
    wire.call("main", [*first, result("first", "found")], text="ok")
    assert wire.tree.calls()[0].tool_calls[0].result == "found"
