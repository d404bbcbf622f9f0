"""Agents whose tool calls or results are plain text on the wire. The texts have the form that smolagents gives them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tree import Wire, user

from taximeter import Message, ToolCall
from taximeter.records.tree import with_results

CODE_AGENT = '''Write code in <code> tags. Its output comes back as an Observation: field. Your tools:
def search(query: string, filters: dict[str, Any]) -> string:
    """Search."""
def refund(order: string) -> string:
    """Refund."""
def research(task: str) -> str:
    """Ask a team member."""
def final_answer(answer: any) -> any:
    """Reply."""
'''
REACT = "Tools: search. Write\nAction: the tool\nAction Input: its JSON\nObservation: the result"


def observe(history, text):
    """The agent writes the model's turn down in its own words, and adds the result as a user's message."""
    said = history.pop()
    listed = [{"id": asked.id, "name": asked.name} for asked in sorted(said.tool_calls, key=lambda asked: asked.id)]
    history += [Message("assistant", f"{said.text}\nCalling tools:\n{listed}".strip()), Message("user", text)]


def run_code(code, observation=None):
    wire, history = Wire(), user("go")
    wire.call(CODE_AGENT, history, text=f"Thought: I will.\n<code>\n{code}\n")
    if observation:
        observe(history, observation)
        wire.call(CODE_AGENT, history, text="<code>final_answer('done')")
    return wire.tree.calls()[0]


def test_an_observation_answers_its_tool_call_so_the_next_agent_is_no_subagent():
    wire, main, child = Wire(), user("who?"), user("Task: find the founder")
    parent = wire.call("main", main, ToolCall("research", {"task": "find the founder"}, "call_a"))
    wire.call("researcher", child, ToolCall("search", {"q": "founder"}, "call_b"))
    observe(child, "Observation:\nDara\nOkonkwo")
    wire.call("researcher", child, ToolCall("final_answer", {"answer": "Okonkwo"}, "call_c"))
    observe(main, "Observation:\nOkonkwo")
    wire.call("main", main, ToolCall("final_answer", {"answer": "Okonkwo"}, "call_d"))
    wire.call("editor", user("Polish this: find the founder"), text="Okonkwo.")

    calls = wire.tree.calls()
    assert [call.parent_id for call in calls] == [None, parent.id, parent.id, None, None]
    assert [call.tool_calls[0].result for call in calls[:2]] == ["Okonkwo", "Dara\nOkonkwo"]
    assert not any(call.gaps for call in calls)


@pytest.mark.parametrize(
    ("told", "results", "gaps"),
    [
        ("Observation:\nfor a\nfor b", ["for b", "for a"], ()),
        ("Observation:\none\ntwo\nthree", [None, None], ("results",)),
        ("Call id: a\nError:\nit broke", [None, None], ("results",)),
        ("The tools said this and that.", [None, None], ("results",)),
    ],
)
def test_parallel_results_in_one_text_are_shared_out_only_when_that_is_certain(told, results, gaps):
    wire, history = Wire(), user("go")
    wire.call("main", history, ToolCall("search", {}, "b"), ToolCall("search", {}, "a"))
    observe(history, told)
    wire.call("main", history, text="done")
    later = wire.call("editor", user("polish"), text="done")

    first = wire.tree.calls()[0]
    assert ([asked.result for asked in first.tool_calls], first.gaps, later.parent_id) == (results, gaps, None)


def test_an_error_that_is_merged_into_the_last_message_is_the_tools_error():
    wire = Wire()
    wire.call("main", user("go"), ToolCall("search", {}, "a"))
    wire.call("main", user("go\nError:\nno such index\nNow let's retry: take care"), text="sorry")
    [asked] = wire.tree.calls()[0].tool_calls
    assert (asked.result, asked.is_error) == ("no such index", True)


def test_an_observation_is_paired_after_the_agent_has_trimmed_its_history():
    wire, history = Wire(), user("go, with a long page")
    wire.call("main", history, ToolCall("search", {}, "call_0123456789"))
    observe(history, "Observation:\nfound")
    wire.call("main", [*user("go"), *history[1:]], text="done")
    assert wire.tree.calls()[0].tool_calls[0].result == "found"


@pytest.mark.parametrize(
    ("code", "listed", "is_whole"),
    [
        ("print(search('a b', {'n': 1}))", [("search", {"query": "a b", "filters": {"n": 1}})], True),
        ("q = 'a'\nfound = search(query=q)\nfinal_answer(found)", [("search", {"query": "a"})], True),
        ("q = 'a'\nq = search(q)\nrefund(q)", [("search", {"query": "a"}), ("refund", {})], False),
        ("q = 'a'\nif x:\n    q = 'b'\nsearch(q)", [("search", {})], False),
        ("refund(search('a'))", [("search", {"query": "a"}), ("refund", {})], False),
        ("# refund('A')\nprint('refund(1)', 6 * 7)", [], True),
        ("final_answer('no')\nrefund('A')", [], True),
        ("if late:\n    refund('A')", [], False),
        ("late and refund('A')", [], False),
        ("[refund('A') for _ in orders]", [], False),
        ("list(map(refund, orders))", [], False),
        ("globals()['ref' + 'und']('A')", [], False),
        ("refund('A'", [], False),
        ("refund(b'A')", [("refund", {})], False),
    ],
)
def test_code_lists_the_tools_that_it_is_sure_to_call_and_admits_the_rest(code, listed, is_whole):
    call = run_code(code)
    assert [(asked.name, asked.arguments) for asked in call.tool_calls] == listed
    assert ("tools" not in call.gaps) == is_whole


@pytest.mark.parametrize(
    ("code", "told", "result"),
    [
        ("print(search('a'))", "Observation:\nExecution logs:\nhit\nLast output from code snippet:\nNone", "hit"),
        ("search('a')", "Observation:\nExecution logs:\nLast output from code snippet:\nhit", "hit"),
        ("search('a')", "Call id: call_1\nError:\nfailed at search('a')\nNow let's retry", "failed at search('a')"),
        ("x = search('a')", "Observation:\nExecution logs:\nLast output from code snippet:\nNone", None),
        ("search('a')\n1 / 0", "Call id: call_1\nError:\nfailed at 1 / 0", None),
        ("print(search('a'), search('b'))", "Observation:\nExecution logs:\nhit\nhit", None),
        ("final_answer(search('a'))", None, None),
    ],
)
def test_what_code_prints_is_the_result_of_its_only_tool(code, told, result):
    call = run_code(code, told)
    assert (call.tool_calls[0].result, call.gaps) == (result, () if result else ("results",))


def test_a_subagent_goes_under_the_code_that_called_it_also_when_read_back():
    wire, main = Wire(), user("who?")
    parent = wire.call(CODE_AGENT, main, text="<code>print(research(task='find the founder'))</code>")
    child = wire.call("researcher", user("Task: find the founder"), text="Okonkwo")
    observe(main, "Observation:\nExecution logs:\nOkonkwo")
    wire.call(CODE_AGENT, main, text="<code>final_answer('Okonkwo')</code>")

    assert (child.agent, child.parent_id, child.gaps) == ("research", parent.id, ())
    assert with_results(wire.tree.calls()) == wire.tree.calls()


@pytest.mark.parametrize("code", ["for task in tasks:\n    research(task)", "final_answer(search('the news'))"])
def test_an_agent_that_code_may_have_started_has_no_known_parent(code):
    wire, other = Wire(), user("Task: find the founder")
    wire.call(CODE_AGENT, user("who?"), text=f"<code>{code}</code>")
    wire.call("other", other, text="Okonkwo")
    wire.call("other", [*other, *user("Sure?")], text="Yes")
    assert [(call.parent_id, call.gaps) for call in wire.tree.calls()[1:]] == [(None, ("parent",))] * 2


@pytest.mark.parametrize("system", ["You help with Python.", "Our library:\ndef refund(order):\n    pass"])
def test_an_agent_that_only_shows_code_has_called_nothing(system):
    wire, history = Wire(), user("How do I refund?")
    wire.call(system, history, text="Like this:\n```python\nrefund('A')\n```\nAction: go\nAction Input: <tool_call>")
    wire.call("reviewer", user("Review this code"), text="Fine.")
    wire.call(system, [*history, *user("Observation: that works")], text="Good.", turn=2)
    assert [(call.tools, call.gaps, call.parent_id) for call in wire.tree.calls()] == [([], (), None)] * 3


@pytest.mark.parametrize(
    ("told", "gaps"), [("<returncode>0</returncode>", ("tools",)), ("Now make it shorter.", ())], ids=["run", "revised"]
)
def test_code_in_another_form_is_a_gap_once_its_output_comes_back(told, gaps):
    wire, history = Wire(), user("Clean up")
    wire.call("You have a shell.", history, text="```bash\nrm old.log\n```")
    wire.call("You have a shell.", [*history, *user(told)], text="Done.")
    assert [call.gaps for call in wire.tree.calls()] == [gaps, ()]


def test_a_format_that_the_prompt_teaches_and_that_is_not_read_is_a_gap():
    wire = Wire()
    wire.call("Reply with next_tool_name.", user("go"), text="[[ ## next_tool_name ## ]]\nsearch")
    assert wire.tree.calls()[0].gaps == ("tools",)


@pytest.mark.parametrize("form", ["a user's message", "the model's turn", "one prompt"])
def test_react_text_is_a_tool_call_wherever_its_observation_goes(form):
    wire, said = Wire(), 'Thought: look\nAction: search\nAction Input: {"q": "founder"}'
    wire.call(REACT, user("who?"), text=said)
    history = {
        "a user's message": [*user("who?"), Message("assistant", said), *user("Observation: Okonkwo")],
        "the model's turn": [*user("who?"), Message("assistant", f"{said}\nObservation: Okonkwo")],
        "one prompt": user(f"who?{said}\nObservation: Okonkwo\nThought: "),
    }[form]
    wire.call(REACT, history, text="Final Answer: Okonkwo")

    first = wire.tree.calls()[0]
    [asked] = first.tool_calls
    assert (asked.name, asked.arguments, asked.result, first.gaps) == ("search", {"q": "founder"}, "Okonkwo", ())


PIECES = [
    *("<code>", "</code>", "```py\n", "search(", "final_answer(", ")", "'a'", "*x", "**y", ",", "\n", "\0", "\ud800"),
    *("1e999", "{1}", "q=", "(" * 300, '{"code": ', "Action: search\n", "Action Input:", "\nObservation:", "Error:\n"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from([CODE_AGENT, REACT]), TEXTS, TEXTS)
def test_any_text_gives_tool_calls_that_are_json_and_have_a_result_or_a_gap(system, said, told):
    wire, history = Wire(), user("go")
    wire.call(system, history, text=said)
    wire.call(system, [*history, *user(told)])
    first = wire.tree.calls()[0]
    assert json.loads(json.dumps(first["tool_calls"], allow_nan=False)) == first["tool_calls"]
    assert any(asked.result is None for asked in first.tool_calls) == ("results" in first.gaps)
