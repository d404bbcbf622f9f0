import subprocess
import sys


def run_pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", "-p", "no:anyio", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=300).stdout


def test_a_session_that_does_not_use_it_is_left_alone(project):
    project.write(".env", "ANTHROPIC_API_KEY=sk-ant-from-the-file")
    project.write("test_other.yaml", "stages: []")
    project.write(
        "test_it.py",
        """
        import os, sys, threading, pytest

        @pytest.fixture
        def trace():
            return "mine"

        def test_it(trace, pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("taximeter.pytest_plugin.hooks")
            ours = {name.rpartition(".")[2] for name in sys.modules if name.startswith("taximeter.")}
            assert ours == {"pytest_plugin", "entry", "hooks", "flags", "finding", "run", "asserting"}
            assert not {"dotenv", "httpx", "httpx2", "pydantic", "rich", "sqlite3", "yaml"} & set(sys.modules)
            assert not hasattr(threading.Thread.start, "__wrapped__")
            assert "ANTHROPIC_API_KEY" not in os.environ
        """,
    )
    output = run_pytest()
    assert "1 passed" in output, output
    assert "taximeter" not in output


def test_the_total_under_xdist_keeps_what_a_crashed_worker_had_spent(project):
    project.write("s.eval.yaml", "agent: prelude.py:echo\ncases: [{name: a, prompt: Hi, checks: [no_tool_calls]}]")
    project.tests("""
        @pytest.mark.parametrize("n", range(3))
        def test_it(trace, n): assert_case(echo, says("hello"))

        def test_crash(): os._exit(1)
    """)
    output = run_pytest("-n", "2", "--dist=loadfile", "--max-worker-restart=0")
    assert "1 failed, 4 passed" in output, output
    assert "[taximeter] 4 model calls -- total cost at least $0.002188 (a worker crashed)" in output
