import pytest
from support.provider import Failure

from taximeter import Agent, Case, NoVerdictError, ScriptedModel, UsageError, expect_reply_contains
from taximeter.run import asserting
from taximeter.store.reader import Store


def test_a_pass_returns_the_result_and_the_session_shows_its_cost(project):
    project.tests("""
        def test_sync():
            result = assert_case(echo, says("hello"))
            assert (result.name, result.trials[0].case, str(result.cost)) == ("greets", "greets", "$0.000547")

        def test_async():
            asyncio.run(assert_case_async(echo, {"name": "d", "prompt": "hi", "checks": ["no_tool_calls"]}, trials=2))
    """)
    outcome = project.run()
    assert outcome.counts == "2 passed"
    assert "[taximeter] 3 model calls -- total cost $0.001641\n" in outcome.text
    assert not (project.folder / ".taximeter").exists()


def test_a_failure_shows_the_trace_and_none_of_our_frames(project):
    project.tests("def test_it(): assert_case(echo, says('goodbye'))")
    outcome = project.run()
    assert outcome.counts == "1 failed"
    for text in ("[eval] FAIL greets", "user: Hello!", "tokens=312+47 cost=$0.000547", "'goodbye'"):
        assert text in outcome.text
    assert "asserting.py" not in outcome.text
    assert "session.py" not in outcome.text


def test_a_long_failure_is_whole_under_vv(project):
    project.tests("def test_it(): assert_case(lambda prompt: call_a('a' * 900 + 'z'), says('goodbye'))")
    assert "`pytest -vv` shows it all" in project.run().text
    assert f"reply: {'a' * 900}z" in project.run("-vv").text


def test_known_failing_is_an_xfail_and_warns_once_it_passes(project):
    project.tests("""
        def test_fails(): assert_case(echo, says("goodbye", known_failing=True))
        def test_mended(): assert_case(echo, says("hello", known_failing=True))
        def test_errs(): assert_case(lambda prompt: "unmetered", says("hello", known_failing=True))
    """)
    outcome = project.run("-rx")
    assert outcome.counts == "1 failed, 1 passed, 1 xfailed, 1 warning"
    assert "test_it.py:4: UserWarning: 'greets' is marked known_failing, but passed" in outcome.text


def test_with_no_pytest_each_outcome_has_its_own_exception(monkeypatch, tmp_path):
    monkeypatch.setattr(asserting, "hosts", [])
    agent, goodbye = Agent(ScriptedModel(["Hello!"])), [expect_reply_contains("goodbye")]
    with pytest.raises(AssertionError, match="reply: Hello!"):
        asserting.assert_case(agent, Case("fails", "Hi", goodbye))
    with pytest.raises(NoVerdictError, match="ZeroDivisionError"):
        asserting.assert_case(agent, Case("errs", "Hi", [lambda trace, reply: 1 / 0]))
    with pytest.raises(UsageError, match="no checks"):
        asserting.assert_case(agent, Case("empty", "Hi"))
    assert asserting.assert_case(agent, Case("known", "Hi", goodbye, known_failing=True)).verdict == "fail"
    assert not (tmp_path / ".taximeter").exists()


def test_flags_are_defaults_that_a_test_can_override(project):
    project.tests("""
        def factory(model):
            return lambda prompt: call_a(model)

        def test_flags(): assert len(assert_case(factory, says("flagged")).trials) == 3
        def test_own(): assert len(assert_case(factory, says("own"), model="own", trials=1).trials) == 1
        def test_scripted(): assert_case(Agent(ScriptedModel(["Hello!"])), says("hello"))
        def test_out_of_reach(): assert_case(echo, says("hello"))
    """)
    outcome = project.run("--taximeter-model=flagged", "--taximeter-trials=3")
    assert outcome.counts == "1 failed, 3 passed"
    assert "--taximeter-model cannot reach echo" in outcome.text


@pytest.mark.parametrize(("rate", "counts"), [("0.5", "1 passed"), ("50%", "1 passed"), ("75%", "1 failed")])
def test_a_pass_rate_is_written_as_for_the_command(project, rate, counts):
    project.tests("""
        def test_half():
            replies = iter(["hello", "bye"])
            assert_case(lambda prompt: echo(next(replies)), says("hello"), trials=2)
    """)
    assert project.run(f"--taximeter-min-pass-rate={rate}").counts == counts


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--taximeter-trials=0"], "at least 1"),
        (["--taximeter-budget=lots"], "--taximeter-budget must be a number"),
        (["--taximeter-replay=nowhere"], "make one with --taximeter-record"),
        (["--taximeter-replay=a", "--taximeter-record=a"], "exclude each other"),
        (["--taximeter-replay-ignore=("], "not a regular expression"),
        (["--taximeter-price-as=made-up-9"], "made-up-9"),
    ],
)
def test_a_bad_flag_is_a_usage_error(project, flags, message):
    outcome = project.run(*flags)
    assert outcome.code == pytest.ExitCode.USAGE_ERROR
    assert message in outcome.text


def test_a_bad_key_is_tried_once_and_stops_only_those_who_share_it(project, provider, monkeypatch):
    good = provider.environment["OPENAI_API_KEY"]
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong-0123456789abcdefghijklmn")
    project.tests(f"""
        @pytest.mark.parametrize("n", range(5))
        def test_refused(n): assert_case(Agent("openai:gpt-4o-mini"), says("hello"))

        def test_scripted(): assert_case(Agent(ScriptedModel(["Hello!"])), says("hello"))

        def test_other_key(monkeypatch):
            monkeypatch.setenv("OPENAI_API_KEY", "{good}")
            assert_case(Agent("openai:gpt-4o-mini"), says("hello"))
    """)
    outcome = project.run()
    assert outcome.counts == "5 failed, 2 passed"
    assert len(provider.requests) == 2
    assert outcome.text.count("[taximeter] not tried again: 127.0.0.1") == 1
    assert "sk-wrong" not in outcome.text


def test_a_provider_that_is_down_is_given_up_after_two_cases(project, provider, monkeypatch):
    monkeypatch.setattr("taximeter.run.scheduler._MOST_FAILURES_IN_A_ROW", 1)
    provider.respond = lambda seen: Failure(500)
    project.tests("""
        from bot import bot

        @pytest.mark.parametrize("n", range(5))
        def test_it(n): assert_case(bot, says("hello"))
    """)
    outcome = project.run()
    assert outcome.counts == "5 failed"
    assert len(provider.requests) == 2
    assert "NoVerdictError" in outcome.text
    assert "not tried again: the provider is not answering" in outcome.text


def test_one_budget_covers_the_session(project, provider):
    project.tests("""
        from bot import bot

        def test_traced(trace): bot("Hello")

        @pytest.mark.parametrize("n", range(3))
        def test_it(n): assert_case(bot, says("hello"))

        def test_traced_too_late(trace): bot("Hello")
    """)
    outcome = project.run("--taximeter-budget=0.0001")
    assert outcome.counts == "3 failed, 2 passed"
    assert provider.billed_calls == 2
    assert f"total cost ${provider.bill:.6f}" in outcome.text


def test_an_interrupted_session_keeps_its_bill(project, interruptible):
    project.tests("""
        import signal

        async def interrupted(prompt):
            call_a()
            signal.raise_signal(signal.SIGINT)
            await asyncio.sleep(60)

        def test_it(): assert_case(interrupted, says("hello"))
        def test_never(): assert_case(echo, says("hello"))
    """)
    outcome = project.run()
    assert outcome.code == pytest.ExitCode.INTERRUPTED
    assert "1 model call -- total cost $0.000547" in outcome.text


def test_on_request_the_session_is_stored_as_one_run(project):
    project.tests("""
        def test_twice():
            assert_case(echo, says("hello"))
            assert_case(echo, says("hello"))

        def test_fails(): assert_case(echo, says("goodbye"))
    """)
    outcome = project.run("--taximeter-store=full")
    (summary,) = Store.open().runs()
    run = Store.open().load(None)
    assert f"taximeter view {summary.id}" in outcome.text
    assert (run.verdict, str(run.cost)) == ("fail", "$0.001641")
    assert [case.name.removeprefix("test_it.py::") for case in run.cases] == [
        "test_twice: greets",
        "test_twice: greets (2)",
        "test_fails: greets",
    ]
