import asyncio
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from support.agents import ASSISTANT_CASES, CALL_A, HAIKU, ask, assistant, greetings, one_call, post
from support.provider import ANTHROPIC_KEY, GREETING

import taximeter
from taximeter import (
    Agent,
    Case,
    ScriptedModel,
    ToolCall,
    Turn,
    UsageError,
    evaluate,
    evaluate_async,
    expect_judge,
    expect_max_cost,
    expect_no_tool_calls,
    expect_reply_contains,
    expect_tool_call,
    meter,
    record_call,
    run_evals,
)

QUIET = [expect_no_tool_calls()]


def only_trial(agent, case=None, **options):
    [trial] = evaluate(agent, [case or Case("one", "hi", QUIET)], **options).trials
    return trial


def test_concurrent_trials_each_get_their_own_history_and_trace(provider):
    provider.latency = 0.02
    with meter() as around:
        run = evaluate(assistant(), ASSISTANT_CASES, trials=3, concurrency=9)
    assert (run.verdict, run.exit_code) == ("pass", 0)
    assert [len(trial.trace) for trial in run.trials] == [2] * 3 + [4] * 3 + [1] * 3
    assert run.cost.dollars == around.cost.dollars == provider.bill
    assert provider.peak_in_flight > 1


def test_run_evals_prints_the_failure_and_counts_the_cases(provider, capsys):
    cases = [*ASSISTANT_CASES, {"name": "lazy", "prompt": "Hello", "checks": [expect_tool_call("calculator")]}]
    assert run_evals(assistant(), cases) == 1
    printed = capsys.readouterr().out
    assert "[eval] PASS sum ($0.001094)" in printed
    assert "expected a call to 'calculator', saw no tool calls" in printed
    assert "[eval] 3/4 passed -- total cost $0.004376" in printed


def test_256_failures_do_not_wrap_around_to_success():
    cases = [Case(f"c{n}", "hi", [expect_reply_contains("yes")], unmetered=True) for n in range(256)]
    assert run_evals(lambda prompt: "no", cases, store="off") == 255


def test_a_large_run_keeps_every_trace_although_not_in_memory():
    def agent(prompt):
        return record_call(HAIKU, input_tokens=312, output_tokens=47, text=prompt).text

    run = evaluate(agent, greetings(600), store="off")
    assert [trial.trace[0].text for trial in run.trials] == [f"hello {n}" for n in range(1, 601)]
    assert run.cost.dollars == 600 * CALL_A


@pytest.mark.parametrize(
    ("cases", "options"),
    [([], {}), ([Case("unchecked", "hi")], {}), (greetings(1), {"trials": 0}), (greetings(1), {"concurrency": 0})],
)
def test_an_empty_run_is_refused(cases, options):
    with pytest.raises(UsageError):
        evaluate(one_call, cases, **options)


def test_a_misspelt_option_and_a_bare_assert_are_not_green():
    with pytest.raises(UsageError, match="did you mean 'trials'"):
        evaluate(one_call, greetings(1), trails=3)
    with pytest.raises(TypeError, match="verdict"):
        assert evaluate(lambda prompt: "hi", greetings(1))


def test_a_missing_key_is_found_before_any_call():
    with pytest.raises(UsageError, match="ANTHROPIC_API_KEY"):
        evaluate(Agent(), greetings(1))


def test_both_forms_work_inside_a_running_loop():
    async def notebook():
        agent = Agent(ScriptedModel(["hi"]))
        return evaluate(agent, greetings(2)), await evaluate_async(agent, greetings(2))

    assert [run.verdict for run in asyncio.run(notebook())] == ["pass", "pass"]


@pytest.mark.parametrize("error", [ValueError("boom"), SystemExit(0)])
def test_an_agent_that_raises_fails_with_its_traceback_and_cost(provider, error):
    def agent(prompt):
        ask(prompt)
        raise error

    trial = only_trial(agent)
    assert (trial.verdict, trial.cost.dollars) == ("fail", CALL_A)
    assert type(error).__name__ in trial.complaints[0] and "raise error" in trial.traceback


def test_a_check_that_crashes_is_an_error_and_is_counted_apart(provider):
    outcomes = iter([None, 1, 1, 1])

    def fickle(trace, reply):
        return next(outcomes) and 1 / 0

    run = evaluate(one_call, [Case("one", "hi", [fickle])], trials=4)
    assert (run.cases[0].passes, run.cases[0].failures, run.cases[0].errors, run.exit_code) == (1, 0, 3, 3)


def test_a_thread_that_outlives_its_timeout_can_spend_no_more(provider):
    release, statuses = threading.Event(), []
    done = threading.Event()

    def agent(prompt):
        release.wait()
        statuses.append(post({"messages": [{"role": "user", "content": "late"}]}).status_code)
        done.set()

    trial = only_trial(agent, Case("slow", "hi", QUIET, timeout=0.05))
    release.set()
    assert done.wait(20)
    assert (trial.verdict, trial.complaints) == ("fail", ("the agent timed out after 0.05 s",))
    assert (statuses, provider.requests) == ([400], [])


def test_a_trial_in_which_nothing_was_metered_is_an_error_unless_it_says_so():
    trial = only_trial(lambda prompt: "hi")
    assert trial.verdict == "error" and "nothing was metered" in trial.complaints[0]
    assert only_trial(lambda prompt: "hi", Case("cached", "hi", QUIET, unmetered=True)).verdict == "pass"


def test_calls_from_a_shared_thread_pool_land_in_their_own_trial(provider):
    with ThreadPoolExecutor(2) as pool:
        run = evaluate(lambda prompt: " ".join(pool.map(ask, [prompt] * 3)), greetings(2))
    for number, trial in enumerate(run.trials, 1):
        assert {call.messages[0].text for call in trial.trace} == {f"hello {number}"}
        assert trial.cost.dollars == Decimal("0.001641")


def test_a_call_with_no_owner_is_counted_in_the_run(provider):
    go = threading.Event()
    worker = threading.Thread(target=lambda: go.wait() and ask("background"))
    worker.start()

    def agent(prompt):
        go.set()
        worker.join()
        return ask(prompt)

    run = evaluate(agent, greetings(1))
    assert [call.attribution for call in run.other_calls] == ["none"]
    assert run.cost.dollars == provider.bill == 2 * CALL_A


def test_conversations_do_not_leak_and_a_failure_names_its_turn(provider):
    def agent(prompt, history):
        ask(prompt)
        return history[0]["content"] if history else "ok"

    def case(name, expected):
        return Case(name, turns=[Turn(f"I am {name}"), Turn("Who?", [expect_reply_contains(expected)]), Turn("Bye")])

    ana, bo = evaluate(agent, [case("Ana", "Ana"), case("Bo", "Ana")]).trials
    assert (ana.verdict, bo.verdict, len(ana.turns), len(bo.turns)) == ("pass", "fail", 3, 2)
    assert bo.complaints[0].startswith("turn 2: ")


def test_a_turns_checks_see_only_that_turn():
    def look() -> str:
        return "seen"

    agent = Agent(ScriptedModel([ToolCall("look"), "one", "two"]), tools=[look])
    turns = [Turn("a", [expect_tool_call("look")]), Turn("b", QUIET)]
    assert only_trial(agent, Case("two", turns=turns, checks=[expect_tool_call("look", times=1)])).verdict == "pass"


def test_turns_are_refused_for_a_function_that_cannot_remember():
    with pytest.raises(UsageError, match="cannot remember"):
        evaluate(one_call, [Case("two", turns=[Turn("a"), Turn("b")], checks=QUIET)])


def test_a_class_is_made_afresh_for_each_trial_on_one_thread_and_gets_the_model(provider):
    class Counter:
        def __init__(self, model):
            self.model, self.database = model, sqlite3.connect(":memory:")
            self.database.execute("CREATE TABLE seen (prompt)")

        def __call__(self, prompt):
            ask(prompt, model=self.model)
            return {"rows": self.database.execute("INSERT INTO seen VALUES (?)", [prompt]).lastrowid}

    case = Case("two", turns=[Turn("a"), Turn("b")], checks=QUIET)
    run = evaluate(Counter, [case], trials=2, model="claude-sonnet-4-5")
    assert [trial.reply for trial in run.trials] == ['{"rows": 2}'] * 2
    assert list(run.cost_by_model()) == ["claude-sonnet-4-5"]


def test_the_model_option_reaches_subagents_but_never_a_judge_nor_a_bare_function(provider):
    judge = expect_judge("It names the founder.", ScriptedModel(["no verdict"], name="the-judge"))
    trial = only_trial(assistant(), Case("who", "Who founded Nimbus Labs?", [judge]), model="openai:gpt-4o-mini")
    assert [call.model for call in trial.trace] == ["gpt-4o-mini"] * 4 + ["the-judge"]
    with pytest.raises(UsageError, match="--model cannot reach"):
        only_trial(one_call, model="openai:gpt-4o-mini")


def test_a_judge_is_billed_but_not_held_against_the_agent(provider):
    provider.script(GREETING, '{"reason": "It greets.", "verdict": "pass"}')
    trial = only_trial(one_call, Case("polite", "hi", [expect_judge("It is polite."), expect_max_cost(0.0006)]))
    assert (trial.verdict, trial.cost.dollars) == ("pass", Decimal("0.001094"))


def test_an_agent_that_returns_nothing_fails(provider):
    assert "returned NoneType" in only_trial(lambda prompt: ask(prompt) and None).complaints[0]


def test_setup_and_teardown_surround_each_trial_one_at_a_time(provider):
    events = []
    hooks = {"setup": lambda: events.append("up"), "teardown": lambda: events.append("down")}
    evaluate(lambda prompt: events.append("agent") or sys.exit(), greetings(2, **hooks))
    assert events == ["up", "agent", "down"] * 2
    trial = only_trial(one_call, greetings(1, setup=lambda: 1 / 0)[0])
    assert (trial.verdict, trial.complaints[0][:34]) == ("error", "the setup raised ZeroDivisionError")


def test_a_known_failure_is_reported_without_blocking(provider):
    run = evaluate(one_call, [*greetings(1), Case("later", "hi", [expect_tool_call("x")], known_failing=True)])
    assert (run.exit_code, run.cases[1].verdict) == (0, "fail")


def test_a_check_sees_a_leaked_key_but_the_run_does_not_hold_it(provider):
    leak = taximeter.expect_not_in_context(ANTHROPIC_KEY, agent="main")
    trial = only_trial(lambda prompt: ask(f"my key is {ANTHROPIC_KEY}") + ANTHROPIC_KEY, Case("leak", "hi", [leak]))
    assert trial.verdict == "fail"
    assert ANTHROPIC_KEY not in f"{trial.complaints} {trial.reply} {trial.trace.to_json()}"
