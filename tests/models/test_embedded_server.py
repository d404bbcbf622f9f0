"""A real llama.cpp server, on SmolLM2-135M: enough of a model to test the protocol with, but not behaviour."""

import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import anthropic
import openai
import pytest

import taximeter
from taximeter.errors import UsageError
from taximeter.models.embedded import server, weights

pytestmark = pytest.mark.local_model

SMALL = weights.Published("HuggingFaceTB/SmolLM2-135M-Instruct", "Q8_0", "270 MB")
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAXIMETER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return weights.fetch(SMALL)


@pytest.fixture(scope="module")
def address(gguf):
    return server.start(gguf)


def openai_client(address):
    return openai.OpenAI(base_url=address.base_url, api_key=address.api_key)


def ask_messages(address, streamed):
    request = {"model": "small", "messages": QUESTION, "max_tokens": 12, "extra_body": {"temperature": 0}}
    with anthropic.Anthropic(base_url=address.base_url.removesuffix("/v1"), api_key=address.api_key) as client:
        if streamed:
            with client.messages.stream(**request) as stream:
                message = stream.get_final_message()
        else:
            message = client.messages.create(**request)
    usage = message.usage
    return message.content[0].text, usage.input_tokens + (usage.cache_read_input_tokens or 0), usage.output_tokens


def ask_chat(address, streamed):
    request = {"model": "small", "messages": QUESTION, "max_tokens": 12, "temperature": 0}
    with openai_client(address) as client:
        if streamed:
            with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as stream:
                completion = stream.until_done().current_completion_snapshot
        else:
            completion = client.chat.completions.create(**request)
    return completion.choices[0].message.content, completion.usage.prompt_tokens, completion.usage.completion_tokens


def ask_responses(address, streamed):
    request = {"model": "small", "input": QUESTION, "max_output_tokens": 12, "temperature": 0}
    with openai_client(address) as client:
        if streamed:
            response = list(client.responses.create(**request, stream=True))[-1].response
        else:
            response = client.responses.create(**request)
    return response.output_text, response.usage.input_tokens, response.usage.output_tokens


@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("ask", [ask_messages, ask_chat, ask_responses])
def test_the_trace_has_the_tokens_that_the_sdk_reports(address, ask, streamed):
    with taximeter.meter() as trace:
        reply, input_tokens, output_tokens = ask(address, streamed)
    assert "Paris" in reply  # a wrong conversion gives noise
    assert input_tokens > 0 < output_tokens
    assert [(call.input_tokens, call.output_tokens) for call in trace] == [(input_tokens, output_tokens)]


def test_an_agent_calls_its_tool_for_free(gguf):
    asked = []

    def weather(city: str) -> str:
        """Get the weather in a city."""
        asked.append(city)
        return "sunny"

    examples = [
        (f"Weather in {city}?", [taximeter.ToolCall("weather", {"city": city}, result=sky)], f"It is {sky}.")
        for city, sky in [("Oslo", "snowy"), ("Lima", "cloudy"), ("Cairo", "hot")]
    ]
    agent = taximeter.Agent(model=f"local:{gguf}", tools=[weather], examples=examples, max_tokens=40, max_steps=3)
    case = taximeter.Case("weather", "Weather in Rome?", [taximeter.expect_tool_call("weather")])
    with taximeter.meter() as trace:
        taximeter.evaluate(agent, [case])
    assert asked[0] == "Rome"
    assert list(trace[0].tools) == ["weather"]
    assert {(call.model, call.cost) for call in trace} == {(gguf.stem, 0)}


def test_the_port_is_loopback_and_needs_the_key(address):
    assert urlsplit(address.base_url).hostname == "127.0.0.1"
    with pytest.raises(openai.AuthenticationError):
        ask_chat(server.LocalAddress(address.base_url, "wrong"), streamed=False)


def test_a_prompt_past_the_context_is_refused(address):
    messages = [{"role": "user", "content": "word " * server.CONTEXT_TOKENS}]
    with openai_client(address) as client, pytest.raises(openai.BadRequestError, match="context"):
        client.chat.completions.create(model="small", messages=messages)


def test_threads_share_one_server_and_a_dead_one_is_replaced(gguf, tmp_path):
    copy = tmp_path / "mon modèle.gguf"
    copy.hardlink_to(gguf)
    with ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(server.start, [copy] * 3))) == 1
    process = server._running[copy.resolve()].process
    process.kill()
    process.wait()
    assert "Paris" in ask_chat(server.start(copy), streamed=False)[0]


def test_a_cut_file_is_refused_with_the_reason(gguf, tmp_path):
    cut = tmp_path / "cut.gguf"
    with gguf.open("rb") as file:
        cut.write_bytes(file.read(5_000_000))
    with pytest.raises(UsageError, match=r"(?s)cut\.gguf: llama\.cpp could not serve it.*incomplete"):
        server.start(cut)


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL], ids=["exit", "ctrl-c", "kill"])
def test_the_server_is_silent_and_ends_with_its_parent(gguf, ending):
    program = """
import pathlib, signal, sys
from taximeter.models.embedded.server import start
signal.signal(signal.SIGINT, lambda *_: sys.exit(130))
print(start(pathlib.Path(sys.argv[1])).base_url, flush=True)
sys.stdin.read()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", program, gguf], text=True, **pipes) as parent:
        port = urlsplit(parent.stdout.readline().strip()).port
        assert is_listening(port)
        if ending:
            parent.send_signal(ending)
        assert parent.communicate(timeout=30)[0] == ""
    deadline = time.monotonic() + 30
    while is_listening(port):
        assert time.monotonic() < deadline, "the server outlived its parent"
        time.sleep(0.1)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
