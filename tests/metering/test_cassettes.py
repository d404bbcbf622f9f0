import difflib
import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.agents import ASSISTANT_CASES, CALL_A, ask, assistant, greetings, post

from taximeter import Case, UsageError, evaluate, expect_judge
from taximeter.metering.cassettes.files import CassetteFiles
from taximeter.metering.cassettes.traces import read_cassettes
from taximeter.metering.recording import Answer, Recorded

FORMAT_1 = Path(__file__).parents[1] / "release" / "format-1" / "cassettes"
POLICY = " ".join(f"Rule {number} is to be kind." for number in range(200))
TOOLS = [{"name": "look_up", "description": "Finds an order.", "input_schema": {"type": "object"}}]
OK = Answer(200, {"content-type": "application/json"}, b'{"ok": true}')


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cassettes"


def with_system(system):
    return lambda prompt: ask(prompt, system=system, tools=TOOLS)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in sorted(folder.rglob("*.json"))}


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*.json")}


def chat(system, turns):
    messages = [{"role": "system", "content": system}]
    for turn in range(turns):
        messages = [*messages, {"role": "user", "content": f"question {turn:04}"}]
        yield Recorded({"method": "POST", "path": "/v1/chat/completions", "body": {"messages": messages}}, OK)
        messages = [*messages, {"role": "assistant", "content": f"answer {turn:04}"}]


def test_a_prompt_and_a_tool_list_are_stored_once_for_all_cases_and_trials(provider, folder):
    evaluate(with_system(POLICY), greetings(3), trials=2, record=folder, store="off")
    text = "".join(contents(folder).values())
    assert [text.count(words) for words in ("Rule 7 is", "Finds an order.", '"hello 2"')] == [1, 1, 1]
    assert evaluate(with_system(POLICY), greetings(3), trials=2, replay=folder, store="off").verdict == "pass"


def test_one_changed_word_changes_one_line_of_the_prompt_and_one_of_each_case(tmp_path):
    def recorded(system):
        files = CassetteFiles(tmp_path)
        for case in "abc":
            files.write(case, {trial: list(chat(system, 5)) for trial in range(1, 6)})
        files.remove_unused()
        return "".join(contents(tmp_path).values()).splitlines()

    before, after = recorded(POLICY), recorded(POLICY.replace("Rule 7 is to be kind", "Rule 7 is to be curt"))
    added = [line for line in difflib.unified_diff(before, after, n=0) if line.startswith("+ ")]
    assert len(added) == 3 + 1 and max(map(len, added)) < 100
    assert len(before) == len(after)


@pytest.mark.parametrize("changing", [False, True])
def test_size_is_linear_in_the_calls(tmp_path, changing):
    def size(turns):
        entries = list(chat("Be kind.", turns))
        for number, entry in enumerate(entries if changing else ()):
            entry.request["body"]["messages"][0] = {"role": "system", "content": f"It is minute {number}."}
        CassetteFiles(tmp_path).write("long", {1: entries})
        return CassetteFiles(tmp_path).path_of("long").stat().st_size

    assert size(200) < 4.2 * size(50)


WORDS = st.sampled_from(["a", "system", "message 1 of trial 1, call 1", "One. Two\n" * 30, "\ud800"])
MESSAGES = st.one_of(
    st.fixed_dictionaries({"role": st.sampled_from(["system", "user", "assistant"]), "content": WORDS}), WORDS
)
BODIES = st.none() | st.fixed_dictionaries(
    {},
    optional={
        "messages": st.lists(MESSAGES, max_size=6),
        "input": WORDS | st.lists(MESSAGES, max_size=3),
        "system": WORDS,
        "tools": st.lists(st.dictionaries(st.sampled_from(["$lines", "$$lines", "name"]), WORDS), max_size=2),
    },
)


@given(st.lists(st.lists(BODIES, max_size=4), min_size=1, max_size=3))
def test_any_requests_are_read_back_as_they_were(tmp_path_factory, bodies):
    folder = tmp_path_factory.mktemp("cassettes")
    trials = {
        number: [Recorded({"method": "POST", "path": "/v1/messages", "body": body}, OK) for body in trial]
        for number, trial in enumerate(bodies, 1)
    }
    CassetteFiles(folder).write("case", trials)
    assert CassetteFiles(folder).read(CassetteFiles(folder).path_of("case")) == ("case", trials)


def test_many_quick_trials_are_all_saved_and_a_second_recording_rewrites_nothing(provider, folder):
    evaluate(with_system("Be kind."), greetings(1), trials=12, record=folder, store="off")
    before = stamps(folder)
    assert evaluate(with_system("Be kind."), greetings(1), trials=12, record=folder, store="off").cost.spent == 0
    assert stamps(folder) == before


def test_a_prompt_goes_when_its_last_case_stops_using_it(provider, folder):
    evaluate(with_system("Old."), greetings(2), record=folder, store="off")
    evaluate(with_system("New."), greetings(1), record=folder, store="off")
    assert len(list(folder.glob("shared/system-*"))) == 2
    evaluate(with_system("New."), greetings(2), record=folder, store="off")
    assert [path.read_text() for path in folder.glob("shared/system-*")] == ['"New."\n']


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_branches_that_record_different_cases_merge_and_replay(provider, folder):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True)

    def record(system, case):
        evaluate(with_system(system), [case], record=folder, store="off")
        git("add", ".")
        git("commit", "-m", "Record")

    first, second = greetings(2)
    folder.mkdir()
    git("init", "-b", "main")
    record(POLICY, first)
    git("checkout", "-b", "other")
    record(POLICY, second)
    git("checkout", "main")
    record("Be curt.", first)
    git("merge", "other")
    # The merge has lost the policy's file, which only its digest now stands for.
    assert evaluate(with_system(POLICY), [second], replay=folder, store="off").verdict == "pass"
    [complaint] = evaluate(with_system("Another."), [second], replay=folder, store="off").trials[0].complaints
    assert "under `shared` is gone" in complaint
    assert evaluate(with_system(POLICY), [second], record=folder, store="off").cost.spent == 0
    assert len(list(folder.glob("shared/system-*"))) == 2


def test_format_1_is_rewritten_only_when_something_new_is_recorded_into_it(provider, folder):
    evaluate(with_system("Hi."), greetings(1), record=folder, store="off")
    path = CassetteFiles(folder).path_of("case 1")
    [exchange] = json.loads(path.read_text())["trials"]["1"]
    exchange["request"] = {"method": "POST", "path": "/v1/messages", "body": provider.requests[0].body}
    path.write_text(json.dumps({"format": 1, "case": "case 1", "trials": {"1": [exchange]}}))
    assert evaluate(with_system("Hi."), greetings(1), record=folder, store="off").cost.spent == 0
    assert json.loads(path.read_text())["format"] == 1
    assert evaluate(with_system("Hi."), greetings(1), trials=2, record=folder, store="off").cost.spent == CALL_A
    assert json.loads(path.read_text())["format"] == 2
    assert evaluate(with_system("Hi."), greetings(1), trials=2, replay=folder, store="off").verdict == "pass"


@pytest.mark.parametrize(
    ("old", "new"), [('"system-', '"../system-'), ("message 1 of trial 1", "message 9 of trial 1"), ('"setups"', '"s"')]
)
def test_a_damaged_reference_is_refused(provider, folder, old, new):
    evaluate(with_system("Hi."), greetings(1), trials=2, record=folder, store="off")
    path = CassetteFiles(folder).path_of("case 1")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(UsageError, match="not a cassette"):
        evaluate(with_system("Hi."), greetings(1), replay=folder, store="off")


def test_a_folder_reads_as_the_calls_that_were_recorded(provider, folder):
    def facts(calls):
        return [(call.agent, call.cost, call.text, call.tool_calls, call.messages, call.system) for call in calls]

    run = evaluate(assistant(), ASSISTANT_CASES, record=folder, store="off")
    cases = read_cassettes(folder)
    assert {name: facts(trials[1]) for name, trials in cases.items()} == {t.case: facts(t.trace) for t in run.trials}


def test_a_judge_reads_as_one_and_a_free_request_as_no_call(provider, folder):
    def agent(prompt):
        post({"messages": [{"role": "user", "content": prompt}]}, "/v1/messages/count_tokens")
        return ask(prompt)

    provider.script("Hello.", '{"reason": "It greets.", "verdict": "pass"}')
    evaluate(agent, [Case("polite", "hi", [expect_judge("It is polite.")])], record=folder, store="off")
    assert [call.role for call in read_cassettes(folder)["polite"][1]] == ["agent", "judge"]


def test_a_folder_of_format_1_reads_as_calls_too():
    first = read_cassettes(FORMAT_1)["looks the stock up"][1][0]
    assert first.tools == ["stock"] and first.cost and first.tool_calls[0].result
