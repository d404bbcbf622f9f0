import pytest
from typer.testing import CliRunner

from taximeter.cli.app import build_app

SUITE = """
agent: prelude.py:echo
cases:
  - {name: says hello, prompt: Hello!, tags: [polite], checks: [{reply_contains: hello}]}
  - {name: "says::goodbye", prompt: Hello!, checks: [{reply_contains: goodbye}]}
  - {name: one day, prompt: Hello!, known_failing: true, checks: [{reply_contains: goodbye}]}
"""
OTHER_PLUGIN = """
import pytest

class Theirs(pytest.File):
    def collect(self):
        yield pytest.Function.from_parent(self, name="theirs", callobj=lambda: None)

def pytest_collect_file(file_path, parent):
    if file_path.suffix == ".yaml":
        return Theirs.from_parent(parent, path=file_path)
"""


def test_each_case_is_a_test_and_a_failure_is_only_its_trace(project):
    project.write("shop.eval.yaml", SUITE)
    outcome = project.run()
    assert outcome.counts == "1 failed, 1 passed, 1 xfailed"
    assert "_\n[eval] FAIL says::goodbye ($0.000547)\n  user: Hello!\n" in outcome.text
    assert "3 model calls -- total cost $0.001641" in outcome.text


@pytest.mark.parametrize(
    ("selection", "counts"),
    [
        (["-k", "polite"], "1 passed, 2 deselected"),
        (["-m", "not taximeter", "--strict-markers"], "3 deselected"),
        (["shop.eval.yaml::says:goodbye"], "1 failed"),
    ],
)
def test_cases_are_selected_as_tests_are(project, selection, counts):
    project.write("shop.eval.yaml", SUITE)
    assert project.run(*selection).counts == counts


def test_which_files_are_suites(project):
    project.write("suite.yaml", SUITE)
    (project.folder / "test_wide.yaml").write_text(SUITE.lstrip(), encoding="utf-16")
    project.write("test_api.tavern.yaml", "test_name: theirs\nstages:\n  - command: ls\n    cases: []")
    service = "service: {url: 'http://127.0.0.1:1', send: {post: '/{prompt}'}}"
    project.write("test_service.yaml", SUITE.replace("agent: prelude.py:echo", service))
    project.write("test_data.yaml", "cases: [1, 2]")
    project.write("shop.eval.py", "from prelude import echo as agent, says\ncases = [says('hello')]")

    def files(*arguments):
        outcome = project.run("--collect-only", "-q", *arguments)
        assert outcome.code == 0, outcome.text
        return {line.partition("::")[0] for line in outcome.text.splitlines() if "::" in line}

    assert files() == {"test_wide.yaml", "test_service.yaml", "shop.eval.py"}
    assert files("suite.yaml", "shop.eval.py") == {"suite.yaml", "shop.eval.py"}
    assert files("-o", "taximeter_suites=suite.*") == {"suite.yaml", "test_wide.yaml", "test_service.yaml"}


def test_a_file_that_another_plugin_collects_is_left_to_it(project):
    project.write("conftest.py", OTHER_PLUGIN)
    project.write("shop.eval.yaml", "not: ours")
    outcome = project.run("shop.eval.yaml")
    assert outcome.counts == "1 passed"
    assert "[taximeter]" not in outcome.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SUITE.replace("reply_contains: hello", "reply_contain: hello"), "bad.eval.yaml:4: unknown check"),
        (SUITE.replace("agent: prelude.py:echo", ""), "there is no agent to test"),
        ("agent: prelude.py:echo\nchecks: [no_tool_calls]", "the suite has no cases"),
    ],
)
def test_a_bad_suite_is_a_clean_collection_error(project, text, message):
    project.write("bad.eval.yaml", text)
    outcome = project.run()
    assert (outcome.code, outcome.counts) == (pytest.ExitCode.INTERRUPTED, "1 error")
    assert message in outcome.text
    assert "UsageError" not in outcome.text


def test_autouse_fixtures_apply_to_a_suite(project):
    project.write("shop.eval.yaml", SUITE)
    project.write("conftest.py", "import pytest\n@pytest.fixture(autouse=True)\ndef off(): pytest.skip('no')")
    assert project.run().counts == "3 skipped"


def test_pytest_replays_what_the_command_recorded(project, provider):
    suite = "agent: bot.py:bot\ncases: [{name: greets, prompt: Hi, checks: [{reply_contains: %s}]}]"
    project.write("a.eval.yaml", suite % "first")
    project.write("b.eval.yaml", suite % "second")
    provider.script("first", "second")
    recording = ["eval", "a.eval.yaml", "b.eval.yaml", "--record", "cassettes", "-j", "1"]
    assert CliRunner().invoke(build_app(), recording).exit_code == 0
    assert project.run("--taximeter-replay=cassettes").counts == "2 passed"
    assert len(provider.requests) == 2
