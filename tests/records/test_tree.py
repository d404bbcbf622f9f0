import pytest
from support.tree import Wire, result, user

from taximeter import ToolCall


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


def test_an_embedding_hangs_under_the_running_tool_but_is_no_subagent():
    wire, main = Wire(), user("who?")
    outside = wire.call("", user("a document"), api="embeddings")
    parent = wire.call("main", main, ToolCall("research", {"q": "x"}, "a"), ToolCall("research", {"q": "x"}, "b"))
    inside = wire.call("", user("x"), api="rerank")
    children = [wire.call("researcher", user("x"), text="found") for _ in range(2)]

    assert (outside.parent_id, inside.parent_id, inside.agent) == (None, parent.id, "main")
    assert {child.parent_tool_call_id for child in children} == {"a", "b"}


def test_many_embeddings_do_not_hide_the_conversation_that_goes_on_after_them():
    wire, child = Wire(), user("find it")
    parent = wire.call("main", user("who?"), ToolCall("research", {"q": "find it"}, "a"))
    wire.call("researcher", child, text="Which one?")
    wire.call("other", user("unrelated words"), ToolCall("lookup", {"q": "The first"}, "b"))
    for _ in range(100):
        wire.call("", user("a document"), api="embeddings")
    assert wire.call("researcher", [*child, *user("The first")], text="found").parent_id == parent.id


def test_derived_ids_pair_by_history_when_parallel_subagents_ask_for_the_same_thing():
    wire, paris, peru = Wire(), user("about Paris"), user("about Peru")
    asks = [ToolCall("ask", {"q": "about Paris"}, "ask#1"), ToolCall("ask", {"q": "about Peru"}, "ask#2")]
    wire.call("main", user("both"), *asks)
    for history in (paris, peru):
        wire.call("researcher", history, ToolCall("today", {}, "today#1"))
    for history, told in ((paris, "Monday"), (peru, "Sunday")):
        wire.call("researcher", [*history, result("today#1", told)], text=told)

    calls = wire.tree.calls()[1:]
    assert [call.parent_tool_call_id for call in calls] == ["ask#1", "ask#2"] * 2
    assert [call.tool_calls[0].result for call in calls[:2]] == ["Monday", "Sunday"]


def test_a_result_that_is_sent_twice_does_not_answer_another_call_with_its_derived_id():
    wire, history = Wire(), user("second")
    wire.call("main", user("first"), ToolCall("search", {"q": "one"}, "search#1"))
    wire.call("main", history, ToolCall("search", {"q": "two"}, "search#1"))
    for _ in range(2):
        wire.call("main", [*history, result("search#1", "for two")], error="overloaded")
    assert [call.tool_calls[0].result for call in wire.tree.calls()[:2]] == [None, "for two"]


@pytest.mark.parametrize(
    ("system", "settings"),
    [
        ("main", {"toolConfig": {"toolChoice": {"tool": {"name": "submit"}}}}),
        ("main", {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["submit"]}}}),
        ("When the final answer is ready, call `submit` with `answer`.", {}),
    ],
    ids=["converse", "gemini", "dspy"],
)
def test_an_output_tool_of_any_stack_starts_no_subagent(system, settings):
    wire = Wire()
    wire.call(system, user("go"), ToolCall("submit", {"answer": "it is done"}, "a"), settings=settings)
    assert wire.call("editor", user("it is done"), text="ok").parent_id is None


@pytest.mark.parametrize("retold", ["For context:[triage] `transfer_to_agent` tool returned result:\nNone", ""])
def test_an_adk_handoff_is_no_subagent_though_its_history_is_retold(retold):
    wire = Wire()
    wire.call("triage", user("refund"), ToolCall("transfer_to_agent", {"agent_name": "billing"}, "transfer_to_agent#1"))
    billing = wire.call("billing", [*user("refund"), *user(retold)], text="Refunded.")
    assert (billing.agent, billing.parent_id, billing.gaps) == ("main", None, ())
    assert wire.tree.calls()[0].tool_calls[0].result == ("None" if retold else None)


def launch(wire, told, **arguments):
    history = user("Look into it")
    parent = wire.call("main", history, ToolCall("Agent", {"prompt": "find the founder", **arguments}, "a"))
    wire.call("main", [*history, result("a", told)], text="It is under way.")
    return parent


@pytest.mark.parametrize("told", ["Async agent launched.", '{"task_id": 7}', "Working on it in the background"])
def test_a_background_subagent_goes_under_the_call_that_was_answered_at_once(told):
    wire, child = Wire(), user("find the founder")
    parent = launch(wire, told, subagent_type="researcher")
    wire.call("researcher", child, ToolCall("search", {}, "b"))
    wire.call("researcher", [*child, result("b", "Okonkwo")], text="Okonkwo")
    assert [(call.agent, call.parent_id) for call in wire.tree.calls()[2:]] == [("researcher", parent.id)] * 2


def test_a_subagent_that_outlives_its_tool_call_keeps_its_place_and_its_results():
    wire, main, child = Wire(), user("go"), user("find the founder")
    parent = wire.call("main", main, ToolCall("spawn", {"task": "find the founder"}, "a"))
    wire.call("researcher", child, ToolCall("search", {}, "b"))
    wire.call("main", [*main, result("a", "ok")], text="It is under way.")
    last = wire.call("researcher", [*child, result("b", "Okonkwo")], text="Okonkwo")
    assert (last.parent_id, wire.tree.calls()[1].tool_calls[0].result) == (parent.id, "Okonkwo")


@pytest.mark.parametrize(
    ("told", "task", "gaps"),
    [
        ("ok", "find the founder", ("parent",)),
        ("Running in the background", "Who set the company up?", ("parent",)),
        ("Nimbus was launched in 2020", "Check this: find the founder gave Nimbus was launched in 2020", ()),
        ("Job queued for the night", "Check this: find the founder gave Job queued for the night", ()),
        ("Okonkwo", "Write a title", ()),
    ],
)
def test_an_agent_after_an_answered_tool_call_is_in_doubt_only_if_that_may_have_started_it(told, task, gaps):
    wire = Wire()
    launch(wire, told)
    later = wire.call("other", user(task), text="done")
    assert (later.parent_id, later.gaps) == (None, gaps)


def test_a_clients_own_agent_id_places_a_subagent_whatever_it_sends():
    wire = Wire()
    parent = launch(wire, "ok, f00d", subagent_type="researcher")
    first = wire.call("researcher", user("reworded"), ToolCall("search", {}, "b"), agent_id="f00d")
    unlabelled = wire.call("titles", user("Write a title"), text="A title")
    compacted = wire.call("another prompt", user("a summary"), text="Okonkwo", agent_id="f00d", turn=2)
    orphan = wire.call("researcher", user("something else"), text="?", agent_id="beef", turn=2)

    assert [(call.agent, call.parent_id) for call in (first, compacted)] == [("researcher", parent.id)] * 2
    assert [(call.parent_id, call.gaps) for call in (unlabelled, orphan)] == [(None, ()), (None, ("parent",))]


def test_a_forgotten_prompt_changes_neither_results_nor_places():
    wire, history = Wire(), user("go")
    first = wire.call("main", history, ToolCall("search", {"q": "x"}, "a"))
    wire.tree.forget_prompt(first.id)
    assert wire.call("main", user("start over"), text="ok").parent_id is None
    wire.call("main", [*history, result("a", "found")], text="done")

    kept = wire.tree.call(first.id)
    assert (kept.system, kept.messages, kept.tool_calls[0].result) == ("", (), "found")
