import codecs
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from support.markdown import code_blocks
from support.provider import GREETING, Failure
from typer.testing import CliRunner

from taximeter import Call, ToolCall, UsageError
from taximeter.cli.app import build_app
from taximeter.evals.suites.load import load_suite
from taximeter.evals.suites.proposals import AnsweredTurn, propose_case
from taximeter.evals.suites.saving import append_case

CASE = {"name": "new", "prompt": "Zoë: 中", "checks": ["no_tool_calls", {"max_cost": Decimal("0.0011")}]}
OLD = "{name: old, prompt: café, checks: [no_tool_calls]}"
KEY = "sk-ant-api03-abcdefghijklmnop0123456789"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def taximeter(*words, typed=None):
    return CliRunner().invoke(build_app(), words, input=typed, catch_exceptions=False)


def prompts(path="suite.yaml"):
    return {case.name: [turn.prompt for turn in case.conversation] for case in load_suite(path).cases}


def test_saved_conversations_pass_as_a_suite(provider):
    provider.script(GREETING, Failure(400, "too odd"))
    typed = "Hello!\nodd\nWhat is 6 * 7?\n/save 'sums: two'\n/new\nWho founded Nimbus Labs?\n/save founder\n"
    output = taximeter("chat", "support.agents:assistant", typed=typed).stdout
    assert prompts() == {"sums: two": ["Hello!", "What is 6 * 7?"], "founder": ["Who founded Nimbus Labs?"]}
    for check in ("no_tool_calls", "tool_call: calculator", "reply_number: 42", "{name: search, agent: researcher}"):
        assert check in output and check in Path("suite.yaml").read_text()
    assert "reply_contains: Okonkwo" in output
    assert len(next(seen for seen in provider.requests if "founded" in seen.prompt).body["messages"]) == 1
    assert taximeter("eval", "suite.yaml").exit_code == 0


def test_the_example_in_the_manual_prints_what_it_shows(provider):
    shown = code_blocks("chat.md", "text")[0].text
    typed = "What is 6 * 7?\n/save uses the calculator\n"
    assert taximeter("chat", typed=typed).stdout == shown


def test_a_mistake_changes_nothing_and_never_ends_the_chat(provider):
    result = taximeter("chat", typed="/save a\nHi\n/save\n/save a\n/save a\n/new\n/save b\nHi again\n")
    assert (result.exit_code, provider.billed_calls, list(prompts())) == (0, 2, ["a"])
    assert result.stdout.count("nothing to save") == 2
    assert "give the case a name" in result.stdout and "already has a case named 'a'" in result.stdout


@pytest.mark.parametrize("agent", ["echo.py:agent", "echo:agent"])
def test_a_new_suite_elsewhere_finds_a_forgetful_unmetered_agent(agent, monkeypatch):
    monkeypatch.delitem(sys.modules, "echo", raising=False)
    Path("echo.py").write_text("def agent(prompt):\n    return prompt\n")
    output = taximeter("chat", agent, "--suite", "evals/new.yaml", typed=f"one\nuse {KEY}\n/save a\n").stdout
    assert Path("evals/new.yaml").read_text().startswith("agent: ../echo.py:agent\ncases:\n")
    assert prompts("evals/new.yaml") == {"a": ["use [redacted]"]}
    assert "only the last turn" in output and "this chat is with" not in output and KEY not in output
    assert taximeter("eval", "evals/new.yaml").exit_code == 0


def test_the_suite_that_names_the_agent_gets_the_case_even_its_first(provider):
    Path("mine.yaml").write_text("agent: taximeter.demo:agent\nchecks: [tool_call]\ncases: []\n")
    output = taximeter("chat", "mine.yaml", "--price-as", "gpt-4o", typed="Hi\n/save a\n").stdout
    assert prompts("mine.yaml") == {"a": ["Hi"]} and not Path("suite.yaml").exists()
    assert "a check that all cases share fails" in output and "max_cost" not in output


def test_a_suite_for_another_agent_is_pointed_out(provider):
    Path("suite.yaml").write_text(f"agent: other:agent\ncases: [{OLD}]", encoding="utf-8")
    assert "suite.yaml tests other:agent" in taximeter("chat", typed="Hi\n/save a\n").stdout


def test_what_cannot_be_appended_to_gets_yaml_to_paste(provider):
    Path("cases.csv").write_text(table := "name,prompt,no_tool_calls\nold,Hi,yes\n")
    output = taximeter("chat", "--suite", "cases.csv", typed="Hi\n/save a\n").stdout
    Path("suite.yaml").write_text("cases:" + output.split("`cases:`")[1].split("[trace]")[0])
    assert (Path("cases.csv").read_text(), prompts()) == (table, {"a": ["Hi"]})


# The new text belongs at the ^.
LAYOUTS = [
    f"# about\ncases:   # mine\n  - {OLD}  # why\n^",
    f"cases:\n- {OLD}\n^\n# the limit\ntimeout: 5\n",
    f"cases: &all\n      -   {OLD}\n          # more on old\n^# the end",
    f"---\n  cases:\n  - {OLD}\n^  timeout: 5\n...\n",
    "cases:\n  - name: old\n    checks: [no_tool_calls]\n    prompt: |+\n      é\n      # text\n\n^timeout: 5\n",
    "x-c: &c [no_tool_calls]\ncases:\n  - name: old\n    prompt: '😀\u2028'\n    checks: *c\n^x-cases: []\n",
    f"cases:\n  - {OLD}^",
    f"cases: [{OLD}^]  # flow\n",
    f"cases: [\n    {OLD}^,  # flow\n]\n",
    f"{{cases: [{OLD}^], timeout: 5}}",
    "{timeout: 5, cases: [^]}",
    "cases:  # none yet\n^timeout: 5\n",
    "checks: [no_tool_calls]\n^",
    "# only a comment\n^",
    f"- {OLD}\n^",
]
SAVED_AS = [
    (b"", "utf-8", "\n"),
    (codecs.BOM_UTF8, "utf-8", "\r\n"),
    (codecs.BOM_UTF16_BE, "utf-16-be", "\r\n"),
    (b"", "cp1252", "\r"),
]


@pytest.mark.parametrize(("mark", "encoding", "newline"), SAVED_AS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_byte_of_the_file_stays(layout, mark, encoding, newline):
    before, after = (part.replace("\n", newline).encode(encoding, "replace") for part in layout.split("^"))
    Path("suite.yaml").write_bytes(mark + before + after)
    append_case(Path("suite.yaml"), CASE, "taximeter.demo:agent")
    data = Path("suite.yaml").read_bytes()
    assert data.startswith(mark + before) and data.endswith(after)
    assert list(prompts().items())[-1] == ("new", ["Zoë: 中"])
    assert "\n" not in layout or "\n" not in data.decode(encoding).replace(newline, "")
    assert [file.name for file in Path().iterdir()] == ["suite.yaml"]


@pytest.mark.parametrize("empty", ["[]", "[ ]", "null"])
def test_an_empty_list_gives_way_to_a_block(empty):
    Path("suite.yaml").write_text(f"cases: {empty}  # soon\ntimeout: 5\n")
    append_case(Path("suite.yaml"), CASE, None)
    text = Path("suite.yaml").read_text(encoding="utf-8")
    assert text.startswith("cases:  # soon\n  - name: new\n") and text.endswith("max_cost: 0.0011\ntimeout: 5\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("more.yaml", f"- {OLD}\n"),
        ("more.yml", f"cases:\n  - {OLD}\n"),
        ("more.json", '[\n\t{"name": "old", "prompt": "\\ud83d\\ude00\\"", "checks": ["no_tool_calls"]}\n]'),
        ("more.jsonl", '{"name": "old", "prompt": "Hi", "checks": ["no_tool_calls"]}'),
    ],
)
def test_a_suite_that_names_a_file_of_cases_has_that_file_grow(name, text):
    Path("data").mkdir()
    Path("data", name).write_text(text, encoding="utf-8")
    Path("suite.yaml").write_text(suite := f"cases: data/{name}  # all\n")
    assert append_case(Path("suite.yaml"), CASE, None)[0] == Path("data", name)
    assert (list(prompts()), Path("suite.yaml").read_text()) == (["old", "new"], suite)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"x-all: &all [{OLD}]\ncases: *all\n", "cannot safely"),
        ("cases:\n  - name: old\n    checks: [no_tool_calls]\n    prompt: |\n      no line end", "cannot safely"),
        (f"cases:\n  - {OLD}\ntimeot: 5\n", r"^suite\.yaml:\d+: unknown key 'timeot'"),
        ("cases: [", "not valid YAML"),
        ("cases: missing.csv", "not to missing.csv"),
    ],
)
def test_a_file_that_would_not_come_out_right_is_left_alone(text, cause):
    Path("suite.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(UsageError, match=cause):
        append_case(Path("suite.yaml"), CASE, None)
    assert [file.read_text(encoding="utf-8") for file in Path().iterdir()] == [text]


def test_a_link_and_the_permissions_stay():
    Path("real.yaml").write_text(f"cases: [{OLD}]", encoding="utf-8")
    Path("real.yaml").chmod(0o640)
    Path("suite.yaml").symlink_to("real.yaml")
    append_case(Path("suite.yaml"), CASE, None)
    assert (list(prompts("real.yaml")), Path("real.yaml").stat().st_mode & 0o777) == (["old", "new"], 0o640)


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.text(st.characters(codec="utf-8") | st.sampled_from(" #:'\"\\-?[{a\t"), min_size=1).map(str.strip).filter(bool)
)
@example("null")
@example("order #123: {x}")
@example("a\x85\u2028\ufeff\x1b\x00b")
def test_any_prompt_comes_back_as_typed(prompt):
    case = propose_case("a", [AnsweredTurn(prompt, "Hi", [])] * 2)
    for name, empty in (("suite.yaml", "cases: []"), ("suite.yaml", "{cases: []}"), ("suite.json", '{"cases": []}')):
        Path(name).write_text(empty)
        append_case(Path(name), case, None)
        assert prompts(name) == {"a": [prompt, prompt]}


@pytest.mark.parametrize(
    ("result", "reply", "proposed"),
    [
        ("1234.5", "For 12 it is $1,234.50.", [{"reply_number": Decimal("1234.5")}]),
        ("7", "It is 7.", [{"reply_number": 7}]),
        (
            "The 12 rooms are at the Lutetia, floor 1.",
            "1. The hotel is Lutetia, in Paris.",
            [{"reply_contains": "Lutetia"}],
        ),
        ("142 in Paris", "42 in Paris", []),
    ],
)
def test_only_what_a_tool_put_into_the_reply_is_expected_of_it(result, reply, proposed):
    call = Call(tool_calls=(ToolCall("look", {"guests": 12}, result=result),))
    case = propose_case("a", [AnsweredTurn("And in Paris?", reply, [call])])
    assert case["checks"] == [{"tool_call": "look"}, *proposed, "no_tool_errors"]


def test_a_failed_tool_and_an_unknown_cost_propose_no_check():
    failed = Call(tool_calls=(ToolCall("look", result="Error: no"),), cost=Decimal("0.000547"))
    assert propose_case("a", [AnsweredTurn("?", "No.", [failed])])["checks"][1:] == [{"max_cost": Decimal("0.0011")}]
    assert propose_case("a", [AnsweredTurn("?", "No.", [failed, Call()])])["checks"] == [{"tool_call": "look"}]
