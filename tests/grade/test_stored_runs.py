import json
from dataclasses import replace
from pathlib import Path

import pytest
from importers.samples import CHAT, imported, otlp, span
from support.agents import ASSISTANT_CASES, assistant, one_call

from taximeter import Case, Turn, UsageError, evaluate, expect_judge, expect_no_tool_calls, expect_tool_call
from taximeter.run.lifecycle import open_run
from taximeter.run.options import Options

ANY = "checks: [{max_calls: 9}]\n"
HELLO = [Case("hello", "Hello!", [expect_no_tool_calls()])]


def test_new_checks_meet_an_old_run_for_nothing(grade, provider):
    run, bought = evaluate(assistant(), ASSISTANT_CASES, trials=2), provider.billed_calls
    suite = """
    checks: [{max_seconds: 60}]
    cases:
      - {name: sum, prompt: 'What is 6 * 7?', checks: [{reply_contains: 41}]}
      - {name: research, prompt: 'Who started it?', checks: [{tool_call: {name: search, agent: researcher}}]}
    """
    for ref in (run.id, run.id[:5], "last"):
        graded = grade(suite, ref)
        assert graded.verdicts == {"sum": "fail", "research": "pass", "greeting": "pass"}
        assert f"graded run {run.id}" in graded.output
    assert (len(graded.trials), graded.report["spent"], provider.billed_calls) == (6, "0", bought)
    assert graded.report["cost"] == str(run.cost.dollars.normalize())
    assert 'new checks in: "research"\n' in graded.output


def test_cases_that_the_suite_lacks_are_left_out_and_named(grade, provider):
    evaluate(assistant(), ASSISTANT_CASES)
    graded = grade("cases: [{name: greeting, prompt: Hello!, checks: [no_tool_calls]}]", "last")
    assert graded.verdicts == {"greeting": "pass"} and 'no such case: "sum", "research"' in graded.output
    with pytest.raises(UsageError, match="did you mean 'sums'"):
        grade("cases: [{name: sums, prompt: Hello!, checks: [no_tool_calls]}]", "last")


def test_a_crash_and_an_error_stay_and_a_complaint_goes(grade, provider):
    def agent(prompt):
        reply = one_call(prompt) if prompt != "silent" else "canned"
        return reply if prompt != "crash" else 1 / 0

    evaluate(agent, [Case(name, name, [expect_tool_call()]) for name in ("crash", "silent", "fine")])
    graded = grade(ANY, "last")
    assert graded.verdicts == {"crash": "fail", "silent": "error", "fine": "pass"}
    assert "the agent raised ZeroDivisionError" in graded.output and "nothing was metered" in graded.output


def test_a_conversation_that_stopped_at_a_failed_turn_cannot_pass(grade, provider):
    evaluate(assistant(), [Case("a", turns=[Turn("Hello!", [expect_tool_call()]), Turn("Bye!")])])
    graded = grade("cases: [{name: a, turns: [Hello!, Bye!], checks: [no_tool_calls]}]", "last")
    assert graded.code == 3 and "prompts have changed" not in graded.output


def test_old_judges_are_dropped(grade, provider):
    provider.script("Hi.", '{"reason": "No.", "verdict": "fail"}')
    assert evaluate(one_call, [Case("a", "Hello!", [expect_judge("It sings")])]).cost.calls == 2
    graded = grade(ANY, "last")
    assert (graded.code, [call["agent"] for call in graded.trials[0]["trace"]]) == (0, ["main"])


def test_other_rates_reprice_a_run(grade, provider):
    evaluate(one_call, HELLO)
    assert grade(ANY, "last", "--price", "claude-haiku-4-5=2,10").report["cost"] == "0.001094"


def test_a_run_without_text_is_refused(grade, provider):
    evaluate(one_call, HELLO, store="no-text")
    with pytest.raises(UsageError, match="stored without its text"):
        grade(ANY, "last")


def test_a_chat_gets_only_the_shared_checks(grade, provider, taximeter):
    taximeter("chat", input="Hello!\nWhat is 6 * 7?\n")
    cases = "cases: [{name: other, prompt: Hi, checks: [no_tool_calls]}]"
    assert grade(f"checks: [{{reply_contains: 42}}, tool_call]\n{cases}", "last").verdicts == {"chat": "pass"}
    with pytest.raises(UsageError, match="no shared checks"):
        grade(cases, "last")


def test_a_traced_programs_reply_is_its_last_answer(grade, provider):
    provider.script("first", "second")
    with open_run("trace", Options(name="program")) as run, run.only_trial():
        one_call(one_call("Hi"))
    assert grade("checks: [{reply_contains: second}]", "last").verdicts == {"trace": "pass"}


def test_a_file_wins_over_a_run_of_its_name(grade, provider):
    evaluate(one_call, HELLO)
    Path("last").write_text(json.dumps({"name": "filed", "messages": [{"role": "assistant", "content": "Hi"}]}))
    assert grade(ANY, "last").verdicts == {"filed": "pass"}


@pytest.mark.parametrize(
    ("source", "cause"), [("logs.jsonl", "no such file"), ("last", "no file 'last'"), (".", "folder")]
)
def test_what_is_neither_file_nor_run_is_refused(grade, source, cause):
    with pytest.raises(UsageError, match=cause):
        grade(ANY, source)


def test_a_trial_whose_only_fault_was_its_check_is_graded_again(grade, provider):
    assert evaluate(one_call, [Case("a", "Hello!", [lambda trace, reply: 1 / 0])]).verdict == "error"
    assert grade(ANY, "last").code == 0


def test_a_key_that_the_store_redacted_cannot_turn_a_leak_green(grade, provider):
    provider.script("It is AKIA" + "A1B2" * 4)
    evaluate(one_call, HELLO)
    graded = grade("checks: [{reply_lacks: AKIA}, {reply_contains: It is}]", "last")
    assert [check["verdict"] for check in graded.trials[0]["checks"]] == ["error", "pass"]


def test_judges_are_recorded_and_replayed_but_not_over_an_evals_cassettes(grade, provider):
    provider.script("Hi.", '{"reason": "Kind.", "verdict": "pass"}')
    evaluate(one_call, HELLO, record="agent")
    suite = "checks: [{judge: It is kind}]"
    gradings = [grade(suite, "last", flag, "judges") for flag in ("--record", "--record", "--replay")]
    assert [each.code for each in gradings] == [0] * 3
    assert "saved $" not in gradings[0].output and "judges saved $0.000547" in gradings[1].output
    assert (
        grade("checks: [{judge: It is warm}]", "last", "--replay", "judges", "--replay-ignore", "kind|warm").code == 0
    )
    assert provider.billed_calls == 2 and grade("checks: [{judge: It sings}]", "last", "--replay", "judges").code == 3
    with pytest.raises(UsageError, match="a folder of their own"):
        grade(suite, "last", "--record", "agent")


def test_a_trial_that_stop_at_ended_is_graded_and_still_says_so(grade, provider):
    evaluate(
        assistant(),
        [
            Case(
                "sum",
                turns=[Turn("What is 6 * 7?"), Turn("Thanks")],
                checks=[expect_tool_call()],
                stop_at=["calculator"],
            )
        ],
    )
    [trial] = grade("cases: [{name: sum, turns: ['What is 6 * 7?', Thanks], checks: [tool_call]}]", "last").trials
    assert (trial["verdict"], trial["ended_by"], len(trial["notes"])) == ("pass", "stop_at", 1)


def test_an_import_without_text_is_graded_on_what_it_has(grade):
    imported(otlp(span(1, CHAT)), store="full")
    graded = grade("checks: [{max_cost: 1}, {max_tokens: 9}, no_tool_calls, {reply_lacks: sorry}]", "last")
    assert [check["verdict"] for check in graded.trials[0]["checks"]] == ["pass", "fail", "error", "error"]


def test_a_simulated_conversation_that_stopped_at_a_failed_turn_cannot_pass(grade, provider):
    evaluate(assistant(), [Case("a", turns=[Turn("Hello!", [expect_tool_call()])], user={"goal": "Get a refund"})])
    graded = grade("cases: [{name: a, turns: [Hello!], user: Get a refund, checks: [no_tool_calls]}]", "last")
    assert graded.code == 3 and "before the simulated user" in graded.output


def test_trials_keep_their_numbers_and_labels_when_one_before_them_never_finished(grade, provider):
    [case] = evaluate(one_call, HELLO, trials=3, store="off").cases
    with open_run("eval", Options(name="interrupted")) as run:
        run.start({case.name: ""})
        run.case_finished(case := replace(case, trials=tuple(map(run.trial_finished, case.trials[::2]))))
        run.finish(replace(run.record, cases=(case,)))
    Path("labels.csv").write_text("name,trial,label\nhello,3,fail\n")
    graded = grade(ANY, "last", "--labels", "labels.csv")
    assert [trial["verdict"] for trial in graded.trials] == ["pass", "error", "pass"]
    assert [each["trial"] for each in graded.report["agreement"]["disagreements"]] == [3]


def test_labels_from_a_run_of_several_suites_find_a_case_whose_name_they_share(grade, taximeter, provider):
    suite = "agent: support.agents:one_call\ncases: [{name: a, prompt: Hello!, checks: [no_tool_calls]}]"
    for name in ("graded.yaml", "other.yaml"):
        Path(name).write_text(suite)
    taximeter("eval", "graded.yaml", "other.yaml")
    Path("labels.csv").write_text("name,trial,label\ngraded.yaml: a,1,fail\n")
    assert grade(suite, "last", "--labels", "labels.csv").report["agreement"]["fp"] == 1
