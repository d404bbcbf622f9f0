import os


def test_it_sees_threads_and_tasks_and_only_its_own_test(project):
    project.tests("""
        import threading
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(1)
        pool.submit(int).result()

        async def later():
            call_a()

        @pytest.mark.parametrize("again", range(2))
        def test_it(trace, again):
            call_a()
            pool.submit(call_a).result()
            thread = threading.Thread(target=call_a)
            thread.start()
            thread.join()
            asyncio.run(later())
            assert str(trace.cost) == "$0.002188"

        def test_not_traced():
            call_a()
    """)
    outcome = project.run()
    assert outcome.counts == "3 passed"
    assert "8 model calls -- total cost $0.004376" in outcome.text


def test_an_async_test_in_an_older_task_is_traced_and_each_call_counts_once(project):
    project.tests("""
        @pytest.fixture(scope="module")
        def anyio_backend():
            return "asyncio"

        @pytest.fixture(scope="module")
        async def older():
            yield

        @pytest.mark.anyio
        @pytest.mark.parametrize("again", range(2))
        async def test_it(older, trace, again):
            with meter():
                call_a()
            await assert_case_async(echo, says("hello"))
            assert [call.attribution for call in trace] == ["exact", "exact"]
    """)
    outcome = project.run()
    assert outcome.counts == "2 passed"
    assert "4 model calls -- total cost $0.002188" in outcome.text


def test_only_a_failing_test_shows_its_trace(project, provider):
    project.tests("""
        from bot import bot

        def test_passes(trace): bot("Quiet" + " one")
        def test_fails(trace): assert bot("Loud" + " one\\x1b") == ""
    """)
    outcome = project.run("--show-capture=no")
    section = outcome.text.partition(" taximeter trace ")[2]
    assert "user: Loud one\\x1b\n[trace] stop=end_turn tools=- tokens=312+47 cost=$0.000075" in section
    assert "Quiet one" not in outcome.text
    assert f"2 model calls -- total cost ${provider.bill:.6f}" in outcome.text


def test_an_unpriced_call_makes_the_total_a_lower_bound(project):
    project.tests("def test_it(trace): call_a(); record_call('made-up-9', input_tokens=1, output_tokens=1)")
    assert "total cost at least $0.000547 (1 call unpriced or cut)" in project.run().text


def test_a_replay_needs_no_key_even_on_import_and_keeps_tests_apart(project, provider, monkeypatch):
    project.write("conftest.py", "import openai\nopenai.OpenAI()")
    project.tests("""
        from bot import bot

        def test_a(): assert_case(bot, says("first"))
        def test_b(): assert_case(bot, says("second"))
        def test_traced(trace, monkeypatch, tmp_path):
            monkeypatch.chdir(tmp_path)
            assert bot("Hello!") == "third"
    """)
    provider.script("first", "second", "third")
    assert project.run("--taximeter-record", "cassettes").counts == "3 passed"
    monkeypatch.delenv("OPENAI_API_KEY")
    outcome = project.run("--taximeter-replay", "cassettes")
    assert outcome.counts == "3 passed"
    assert "total cost $0.000225 ($0.000000 spent, $0.000225 replayed)" in outcome.text
    assert len(provider.requests) == 3


def test_a_replay_miss_fails_a_test_that_swallows_it(project, provider):
    (project.folder / "cassettes").mkdir()
    project.tests("""
        from bot import bot

        def test_it(trace):
            with pytest.raises(Exception):
                bot("Hello!")
    """)
    outcome = project.run("--taximeter-replay=cassettes")
    assert outcome.counts == "1 failed"
    assert "record it with --taximeter-record" in outcome.text
    assert provider.requests == []


def test_keys_come_from_env_for_the_session_and_a_fixture_can_take_them_away(project):
    project.write(".env", "ANTHROPIC_API_KEY=sk-ant-from-the-file")
    project.tests("""
        @pytest.fixture
        def keyless(monkeypatch):
            monkeypatch.delenv("ANTHROPIC_API_KEY")

        def test_without(keyless, trace): assert "ANTHROPIC_API_KEY" not in os.environ
        def test_with(trace): assert os.environ["ANTHROPIC_API_KEY"] == "sk-ant-from-the-file"
    """)
    assert project.run().counts == "2 passed"
    assert "ANTHROPIC_API_KEY" not in os.environ
