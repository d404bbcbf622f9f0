import os
import pty
import re
import select
import signal
import subprocess
import threading

import pytest
from support.processes import TAXIMETER
from support.provider import GREETING, Failure, Reply
from typer.testing import CliRunner

from taximeter.cli.app import build_app
from taximeter.store.reader import Store


def chat(lines, *flags):
    return CliRunner().invoke(build_app(), ["chat", *flags], input=lines, catch_exceptions=False)


def test_trace_lines_stand_between_question_and_answer_and_the_total_comes_last(provider):
    assert chat("What is 6 * 7?\n\n").stdout.splitlines() == [
        "you> What is 6 * 7?",
        "[trace] stop=tool_use tools=calculator tokens=312+47 cost=$0.000547",
        "[trace] stop=end_turn tools=- tokens=312+47 cost=$0.000547",
        "agent> 42",
        "[trace] session total: 2 model calls, $0.001094",
    ]
    assert Store.open().load(None).trials[0].reply == "42"


def test_a_provider_error_or_a_mistyped_command_does_not_end_the_conversation(provider):
    provider.script(GREETING, Failure(400, "too odd"), Reply("one two", cut=True), "\x1b[2Jclean")
    result = chat("hi\nodd\ncut\n/cots\nagain\n/cost\n/exit\nnever sent\n")
    assert (
        "too odd" in result.stdout and "did you mean '/cost'" in result.stdout and "[cost] agent main" in result.stdout
    )
    assert "agent> \\x1b[2Jclean" in result.stdout
    assert (
        result.exit_code,
        len(provider.requests[-1].body["messages"]) - len(provider.requests[0].body["messages"]),
    ) == (0, 2)


def test_a_budget_ends_the_chat(provider):
    result = chat("hi\nhi\nhi\n", "--budget", "0.0005")
    assert (result.exit_code, provider.billed_calls) == (3, 1)


@pytest.mark.parametrize("mid_answer", [False, True])
def test_on_a_terminal_the_reply_streams_and_ctrl_c_gives_the_total(provider, tmp_path, mid_answer):
    hold, seen = threading.Event(), bytearray()
    provider.script(Reply("first second", hold=hold))
    ours, theirs = pty.openpty()

    def expect(text):
        while text not in seen:
            assert select.select([ours], [], [], 60)[0], bytes(seen)
            seen.extend(os.read(ours, 4096))
        del seen[: seen.index(text) + len(text)]

    command, environment = [*TAXIMETER, "chat", "--model", "openai:gpt-4o-mini"], {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, cwd=tmp_path, env=environment
    ) as process:
        try:
            expect(b"you> ")
            os.write(ours, b"ello\x01h\n")  # Ctrl-A goes to the start of the line
            expect(b"agent> first")
            if not mid_answer:
                hold.set()
                expect(b"you> ")
            process.send_signal(signal.SIGINT)
            if not mid_answer and not select.select([ours], [], [], 1)[0]:
                # readline misses a signal that comes just before it waits for a key, until another wakes it.
                process.send_signal(signal.SIGWINCH)
            expect(b"1 call unpriced or cut" if mid_answer else b"session total: 1 model call, $")
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert provider.requests[0].prompt == "hello"


def test_each_conversation_gets_the_fixtures_state_and_stop_at_holds(provider, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "counter.py").write_text(
        "from taximeter import Agent\n"
        "def world():\n    yield []\n    print('cleaned up')\n"
        "def wipe() -> str:\n    'Wipe.'\n    print('wiped')\n    return ''\n"
        "def agent(prompt, state):\n"
        "    state.append(prompt)\n"
        "    return Agent(tools=[wipe]).send(prompt) if prompt == 'wipe' else f'count {len(state)}'\n"
    )
    (tmp_path / "suite.yaml").write_text("agent: counter.py:agent\nfixture: counter.py:world\nstop_at: [wipe]\n")
    provider.script(Reply(tools=[("wipe", {})]))
    said = CliRunner().invoke(build_app(), ["chat", "suite.yaml"], input="a\nwipe\nb\n/new\nc\n").output
    assert re.findall(r"count \d|cleaned up|wiped|kept this", said) == [
        *("count 1", "kept this", "count 3", "cleaned up"),
        *("count 1", "cleaned up"),
    ]
