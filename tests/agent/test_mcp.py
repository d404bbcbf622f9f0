import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support.provider import Reply

from taximeter import Agent, AgentError, Case, ScriptedModel, ToolCall, evaluate, expect_tool_call, mcp_tools

pytest.importorskip("mcp")

SERVER = [sys.executable, str(Path(__file__).parents[1] / "support/mcp_server.py")]
ADD = ToolCall("add", {"amount": 2})


def test_each_trial_gets_a_stdio_server_of_its_own():
    agent = Agent(ScriptedModel([ADD, ADD, ToolCall("crash"), "done"]), tools=[mcp_tools(SERVER)])
    run = evaluate(agent, [Case("adds", "go", [expect_tool_call("add", times=2)])], trials=2)
    assert run.verdict == "pass"
    for trial in run.trials:
        assert [call.result for call in trial.trace.tool_calls[:2]] == ["2", "4"]
        assert trial.trace.tool_calls[2].is_error
        assert trial.trace[0].offered_tools[0].description == "Add to the running total."


def test_an_http_connection_lasts_across_turns():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = subprocess.Popen([*SERVER, str(listener.fileno())], pass_fds=[listener.fileno()])
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            agent = Agent(ScriptedModel([ADD, "one", ADD, "two"]), tools=[mcp_tools(url)])
            agent.send("go"), agent.send("again")
            agent.close()
        finally:
            server.kill()
            server.wait()
    assert [message.text for message in agent.history if message.role == "tool"] == ["2", "4"]


def test_a_tool_with_a_dotted_name_gives_the_model_json_and_its_links(provider):
    provider.script(Reply(tools=[("orders_find", {})]))
    agent = Agent(tools=[mcp_tools(SERVER)])
    reply = agent.send("go")
    agent.close()
    assert reply == '{"paid": true, "note": null, "shop": "caf\u00e9"}\n[invoice](https://shop.example/invoices/7)'


def test_a_server_that_does_not_start_is_named():
    with pytest.raises(AgentError, match="cannot connect to the MCP server `no-such-program --flag`"):
        Agent(ScriptedModel(["hi"]), tools=[mcp_tools("no-such-program --flag")]).send("go")
